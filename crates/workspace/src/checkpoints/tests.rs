//! Checkpoints of real folders, and going back and forth between them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use api::{RunId, SandboxMode};
use journal::Digest;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::sandbox::Sandbox;

struct Site {
    home: TempDir,
    root: PathBuf,
    store: Store,
}

impl Site {
    fn new(max_bytes: u64) -> Self {
        let home = TempDir::new().unwrap();
        let root = home.path().canonicalize().unwrap().join("work");
        fs::create_dir(&root).unwrap();
        Self { store: Store::new(&home.path().join("server"), max_bytes), home, root }
    }

    fn recorder(&self, run: RunId) -> Recorder {
        let sandbox = Sandbox::new(Default::default(), &self.home.path().join("server"));
        let policy = sandbox.policy(SandboxMode::Workspace, &self.root, Default::default());
        Recorder::new(self.store.clone(), run, self.root.clone(), policy)
    }

    fn record(&self) -> Digest {
        self.recorder(RunId::generate()).record_folder().unwrap()
    }

    /// Whatever is in the way goes.
    fn put(&self, path: &str, thing: &Thing) {
        let path = self.root.join(path);
        for above in path.ancestors().skip(1).take_while(|it| *it != self.root).collect::<Vec<_>>().into_iter().rev() {
            fs::remove_file(above).ok();
            fs::create_dir(above).ok();
        }
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        match thing {
            Thing::Nothing => {}
            Thing::Folder(mode) => {
                fs::create_dir(&path).unwrap();
                fs::set_permissions(&path, fs::Permissions::from_mode(*mode)).unwrap();
            }
            Thing::Link(target) => symlink(target, &path).unwrap(),
            Thing::File(content, mode) => {
                fs::write(&path, content).unwrap();
                fs::set_permissions(&path, fs::Permissions::from_mode(*mode)).unwrap();
            }
        }
    }

    fn write(&self, path: &str, content: &str) {
        self.put(path, &Thing::File(content.into(), 0o644));
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    /// Waits until a checkpoint would trust the stamp of `path`.
    fn let_settle(&self, path: &str) {
        let facts = stamp::Facts::of(&rustix::fs::lstat(self.root.join(path)).unwrap());
        while !facts.is_settled(std::time::SystemTime::now()) {
            std::thread::sleep(stamp::FINE_TICK);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Thing {
    Nothing,
    Folder(u32),
    Link(PathBuf),
    File(Vec<u8>, u32),
}

fn everything_in(folder: &Path) -> BTreeMap<PathBuf, Thing> {
    let mut things = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let (path, found) = (entry.path(), entry.metadata().unwrap());
        let thing = match path.read_link() {
            Ok(target) => Thing::Link(target),
            Err(_) if found.is_file() => Thing::File(fs::read(&path).unwrap(), found.permissions().mode() & 0o777),
            Err(_) => {
                things.extend(everything_in(&path));
                Thing::Folder(found.permissions().mode() & 0o777)
            }
        };
        things.insert(path, thing);
    }
    things
}

fn turns() -> impl Strategy<Value = Vec<Vec<(String, Thing)>>> {
    let thing = prop_oneof![
        Just(Thing::Nothing),
        prop::sample::select(&[0o700, 0o755, 0o777][..]).prop_map(Thing::Folder),
        "a|\\.\\.|/nowhere".prop_map(|target| Thing::Link(target.into())),
        (prop::collection::vec(any::<u8>(), 0..3), prop::sample::select(&[0o600, 0o644, 0o755][..]))
            .prop_map(|(content, mode)| Thing::File(content, mode)),
    ];
    prop::collection::vec(prop::collection::vec(("[ab\n](/[ab]){0,2}", thing), 0..5), 2..5)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_changes_are_undone_and_redone_exactly_however_often(turns in turns()) {
        let site = Site::new(u64::MAX);
        let (mut recorder, mut trees, mut states) = (site.recorder(RunId::generate()), Vec::new(), Vec::new());
        for turn in turns {
            turn.iter().for_each(|(path, thing)| site.put(path, thing));
            trees.push(recorder.record_folder().unwrap());
            states.push(everything_in(&site.root));
        }
        let forwards: Vec<_> = trees.array_windows().map(|[from, to]| (*from, *to)).collect();
        let backwards: Vec<_> = forwards.iter().rev().map(|(from, to)| (*to, *from)).collect();
        for (steps, state) in [(&backwards, states.first()), (&backwards, states.first()), (&forwards, states.last())] {
            site.store.apply(&site.root, steps).unwrap();
            prop_assert_eq!(Some(&everything_in(&site.root)), state);
        }
    }

    #[test]
    fn a_checkpoint_that_is_open_during_a_rewind_holds_none_of_it(turns in turns()) {
        let site = Site::new(u64::MAX);
        let mut trees = Vec::new();
        for turn in turns {
            turn.iter().for_each(|(path, thing)| site.put(path, thing));
            trees.push(site.record());
        }
        let before = trees[trees.len() - 1];
        site.store.apply(&site.root, &[(before, trees[0])]).unwrap();
        site.write("own", "");
        let after = site.record();
        let (amended, _) = site.recorder(RunId::generate()).compare(0, before, after).unwrap();
        let changed: Vec<_> = site.store.changes(amended, after).unwrap().into_iter().map(|it| it.path).collect();
        prop_assert_eq!(changed, [Path::new("own")]);
    }
}

#[test]
fn others_edits_are_kept_and_an_overlap_changes_nothing() {
    let site = Site::new(u64::MAX);
    site.write("list", "a\nb\nc\nd\ne\n");
    let before = site.record();
    site.write("list", "A\nb\nc\nd\ne\n");
    site.write("new/made", "made\n");
    let undo = [(site.record(), before)];

    site.write("list", "A!\nb\nc\nd\ne\n");
    assert!(
        matches!(site.store.apply(&site.root, &undo), Err(NotApplied::Conflict(paths)) if paths == [Path::new("list")])
    );
    assert!(site.read("new/made").is_some());

    site.write("list", "A\nb\nc\nd\nE\n");
    site.write("new/theirs", "theirs\n");
    site.store.apply(&site.root, &undo).unwrap();
    assert_eq!(
        ["list", "new/made", "new/theirs"].map(|it| site.read(it)),
        [Some("a\nb\nc\nd\nE\n".into()), None, Some("theirs\n".into())]
    );
}

#[test]
fn a_folder_that_a_run_made_read_only_gets_its_files_and_its_mode_back() {
    let site = Site::new(u64::MAX);
    let set_mode = |mode| fs::set_permissions(site.root.join("folder"), fs::Permissions::from_mode(mode)).unwrap();
    site.write("folder/file", "old\n");
    set_mode(0o750);
    let (before, was) = (site.record(), everything_in(&site.root));
    site.write("folder/file", "new\n");
    set_mode(0o555);
    let (after, became) = (site.record(), everything_in(&site.root));
    for (transition, state) in [((after, before), &was), ((before, after), &became), ((after, before), &was)] {
        assert_eq!(site.store.apply(&site.root, &[transition]).unwrap().changed, [Path::new("folder/file")]);
        assert_eq!(&everything_in(&site.root), state);
    }
}

#[test]
fn nothing_is_written_through_a_symlink_that_has_taken_a_folders_place() {
    let site = Site::new(u64::MAX);
    site.write("folder/file", "old\n");
    let before = site.record();
    site.put("folder/file", &Thing::Nothing);
    let undo = [(site.record(), before)];
    site.put("folder", &Thing::Link(site.home.path().into()));
    assert!(matches!(site.store.apply(&site.root, &undo), Err(NotApplied::Conflict(_))));
    assert!(!site.home.path().join("file").exists());
}

#[test]
fn files_that_a_run_only_brings_into_view_are_not_taken_for_its_own() {
    let site = Site::new(u64::MAX);
    site.write(".gitignore", "data/\n");
    (0..600).for_each(|n| site.write(&format!("data/{n}"), "kept\n"));
    let before = site.record();
    site.put(".gitignore", &Thing::Nothing);
    let applied = site.store.apply(&site.root, &[(site.record(), before)]).unwrap();
    assert_eq!((applied.changed, site.read("data/599")), (vec![".gitignore".into()], Some("kept\n".into())));
}

#[test]
fn collecting_keeps_the_latest_runs_that_fit_and_frees_the_rest() {
    let site = Site::new(250 << 10);
    let runs = [1, 2, 3].map(|n| {
        let run = RunId::generate();
        site.write("file", &n.to_string().repeat(100 << 10));
        let tree = site.recorder(run).record_folder().unwrap();
        let roots = fs::File::open(site.store.runs().join(run.to_string())).unwrap();
        roots.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(n)).unwrap();
        (run, tree)
    });
    let is_kept = || runs.map(|(_, tree)| site.store.tree(tree).is_ok());
    assert!(site.store.has_grown());
    site.store.collect().unwrap();
    assert_eq!(is_kept(), [false, true, true]);
    site.store.apply(&site.root, &[(runs[2].1, runs[1].1)]).unwrap();
    assert!(site.read("file").unwrap().starts_with('2'));

    site.store.forget(runs[2].0);
    site.store.collect().unwrap();
    assert_eq!(is_kept(), [false, true, false]);
}

#[test]
fn a_folder_that_was_unchanged_for_a_while_shows_each_new_name() {
    let site = Site::new(u64::MAX);
    site.write("sub/old", "old");
    let mut recorder = site.recorder(RunId::generate());
    let changes: [&dyn Fn(); 3] = [
        &|| site.write("sub/new", "new"),
        &|| fs::rename(site.root.join("sub/new"), site.root.join("sub/moved")).unwrap(),
        &|| site.put("sub/old", &Thing::Nothing),
    ];
    for change in changes {
        site.let_settle("sub");
        let before = recorder.record_folder().unwrap();
        assert_eq!(recorder.record_folder().unwrap(), before);
        change();
        let after = recorder.record_folder().unwrap();
        assert_ne!(after, before);
        assert_eq!(after, site.record());
    }
}

#[test]
fn a_folder_that_several_threads_look_at_shows_every_change() {
    let site = Site::new(u64::MAX);
    let folders = 0..preload::FILES_FOR_A_HELPER / 200;
    for folder in folders.clone() {
        site.write(&format!("{folder}/0"), "");
        let folder = site.root.join(folder.to_string());
        (1..200).for_each(|name| fs::hard_link(folder.join("0"), folder.join(name.to_string())).unwrap());
        fs::write(folder.join("own"), "old").unwrap();
    }
    let mut recorder = site.recorder(RunId::generate());
    let before = recorder.record_folder().unwrap();
    // Any folder may fall to a helper, so each kind of change is made in many.
    for folder in folders.clone() {
        let at = |name| site.root.join(format!("{folder}/{name}"));
        match folder % 5 {
            0 => fs::write(at("own"), "new").unwrap(),
            1 => fs::set_permissions(at("own"), fs::Permissions::from_mode(0o700)).unwrap(),
            2 => fs::remove_file(at("1")).unwrap(),
            3 => fs::write(at("+first"), "new").unwrap(),
            _ => site.put(&format!("{folder}/own"), &Thing::Link("0".into())),
        }
    }
    let after = recorder.record_folder().unwrap();
    assert_eq!(site.store.changes(before, after).unwrap().len(), folders.len());
    assert_eq!(after, site.record());
}

#[test]
fn a_run_whose_checkpoints_were_collected_stores_unchanged_files_again() {
    let (site, run) = (Site::new(u64::MAX), RunId::generate());
    site.write("file", "kept\n");
    site.let_settle("file");
    let mut recorder = site.recorder(run);
    recorder.record_folder().unwrap();
    site.store.forget(run);
    site.store.collect().unwrap();
    assert!(site.store.get(Digest::of(b"kept\n")).is_err());
    recorder.record_folder().unwrap();
    assert_eq!(site.store.get(Digest::of(b"kept\n")).unwrap(), b"kept\n");
}
