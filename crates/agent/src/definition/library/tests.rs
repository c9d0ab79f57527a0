//! Finding, listing, writing and removing agent files.

use std::fs;

use journal::tool::Tool;
use workspace::fixture::Folders;

use super::*;

fn setup() -> (Folders, Library, PathBuf) {
    let disk = Folders::new();
    let variables = [("HOME".to_owned(), disk.path("user").display().to_string())].into();
    let sandbox = Sandbox::with_variables(Default::default(), &disk.path("server"), variables);
    let library = Library::new(&disk.path("server"), Some(&disk.path("user")), sandbox, vec!["docs".into()]);
    let repo = disk.path("repo");
    (disk, library, repo)
}

fn file(header: &str, body: &str) -> String {
    format!("---\n{header}\n---\n{body}\n")
}

fn names(listing: &Listing) -> Vec<&str> {
    listing.agents.iter().map(|agent| agent.name.as_str()).collect()
}

fn project(cwd: &Path) -> Option<super::Project<'_>> {
    Some(super::Project { cwd, may_change: &|_| true })
}

#[test]
fn the_first_definition_wins_in_any_letter_case() {
    let (disk, library, repo) = setup();
    let order = [
        "repo/sub/.claude/agents/plan.md",
        "repo/.pi/agents/PLAN.md",
        "repo/.pi/agents/deep/er/Plan.MD",
        "repo/.agents/agents/plan.md",
        "repo/.claude/agents/plan.md",
        "repo/.opencode/agents/plan.md",
        "repo/.opencode/agent/plan.md",
        "server/agents/plan.md",
        "user/.pi/agent/agents/plan.md",
        "user/.claude/agents/plan.md",
    ];
    order.iter().chain(&[".pi/agents/plan.md"]).for_each(|path| disk.write(path, file("", path)));
    for path in order {
        let found = library.find(&Location::of(repo.join("sub")), "pLaN").unwrap();
        assert_eq!((&*found.body, found.source == AgentSource::Project), (path, path.starts_with("repo")));
        assert_eq!(library.list(&Location::of(repo.join("sub"))).agents[0], found);
        fs::remove_file(disk.path(path)).unwrap();
    }
    assert_eq!(library.find(&Location::of(repo.join("sub")), "plan").unwrap().source, AgentSource::Builtin);
}

#[test]
fn outside_a_repository_only_the_folder_itself_counts() {
    let (disk, library, _) = setup();
    disk.write("plain/.pi/agents/above.md", file("", ""));
    disk.write("plain/sub/.pi/agents/here.md", file("", ""));
    assert_eq!(
        names(&library.list(&Location::of(disk.path("plain/sub")))),
        ["here", "general-purpose", "Explore", "Plan"]
    );
}

#[test]
fn the_built_in_readers_cannot_be_loosened_by_a_project() {
    let (disk, library, repo) = setup();
    assert_eq!(library.find(&Location::of(&repo), "general-purpose").unwrap().tools, Vec::from_iter(Tool::defaults()));
    for name in ["Explore", "Plan"] {
        let built_in = library.find(&Location::of(&repo), name).unwrap();
        assert_eq!(built_in.to_api().tools, ["read", "bash", "grep", "find", "ls"]);
        disk.write(&format!("server/agents/{name}.md"), file("", ""));
        assert_eq!(library.find(&Location::of(&repo), name).unwrap().sandbox, None);
        disk.write(&format!("repo/.pi/agents/my-{name}.md"), file(&format!("name: {name}\nsandbox: workspace"), ""));
        assert_eq!(
            [built_in.sandbox, library.find(&Location::of(&repo), name).unwrap().sandbox],
            [Some(SandboxMode::ReadOnly); 2]
        );
    }
}

#[test]
fn a_broken_file_keeps_its_name_and_harms_no_other() {
    let (disk, library, repo) = setup();
    disk.write("repo/.pi/agents/a.md", file("max_turns: many\nname: general-purpose", ""));
    disk.write("repo/.pi/agents/explore.md", "---\ntools: read\n");
    disk.write("repo/.pi/agents/huge.md", file("", &"x".repeat(1 << 20)));
    disk.pipe("repo/.pi/agents/pipe.md");
    disk.link("repo/.pi/agents/dangling.md", "absent");
    disk.link("repo/.pi/agents/self.md", "repo/.pi/agents/self.md");
    disk.link("repo/.pi/agents/loop", "repo/.pi/agents");
    disk.write("repo/.pi/agents/fine.md", file("", ""));
    disk.write("repo/.pi/agents/README.md", "# Agents\n---\n");
    let listing = library.list(&Location::of(&repo));
    assert_eq!((names(&listing), listing.problems.len()), (vec!["fine", "Plan"], 6));
    for (name, cause) in [
        ("general-purpose", "a.md: line 2"),
        ("a", "a.md: line 2"),
        ("Explore", "never closes"),
        ("huge", "1 MiB"),
        ("pipe", "a pipe"),
        ("dangling", "cannot be read"),
    ] {
        let error = library.find(&Location::of(&repo), name).unwrap_err();
        assert!(error.code == Code::InvalidAgent && error.detail.contains(cause), "{error}");
        assert!(listing.problems.iter().any(|found| error.detail == format!("{}: {}", found.path, found.message)));
    }
}

#[test]
fn an_unknown_name_is_told_what_exists() {
    let (disk, library, repo) = setup();
    disk.write("repo/.pi/agents/plan.md", file("enabled: false", ""));
    disk.write("repo/.pi/agents/notes.md", "No header.");
    for (name, hint) in [("nobody", "`nobody`;"), ("Plan", "plan.md disables it"), ("notes", "header")] {
        let error = library.find(&Location::of(&repo), name).unwrap_err();
        assert!(error.code == Code::UnknownAgent && error.detail.contains(hint), "{error}");
        assert!(error.detail.ends_with("available: general-purpose, Explore"), "{error}");
    }
}

#[test]
fn a_shadowed_file_and_an_unknown_server_are_warnings() {
    let (disk, library, repo) = setup();
    disk.write("repo/.pi/agents/a.md", file("tools: ext:docs, ext:absent", ""));
    disk.link("repo/.claude/agents/a.md", "repo/.pi/agents/a.md");
    disk.write("repo/.claude/agents/b.md", file("name: A", ""));
    let shadowed = format!("{} has the same name, and is not used", repo.join(".claude/agents/b.md").display());
    assert_eq!(library.find(&Location::of(&repo), "a").unwrap().warnings, ["unknown MCP server `absent`", &shadowed]);
}

#[test]
fn symlinks_are_followed_only_to_what_a_run_may_read() {
    let (disk, library, repo) = setup();
    for path in ["repo/elsewhere/a.md", "other/d.md", "server/private/b.md", "user/.ssh/c.md"] {
        disk.write(path, file("", "Text"));
    }
    disk.link("repo/.pi/agents/shared", "repo/elsewhere");
    disk.link("repo/.pi/agents/d.md", "other/d.md");
    disk.link("repo/.pi/agents/c.md", "user/.ssh/c.md");
    disk.link("repo/.claude/agents", "server/private");
    let listing = library.list(&Location::of(&repo));
    assert_eq!((names(&listing), listing.problems.len()), (vec!["a", "general-purpose", "Explore", "Plan"], 3));
}

#[test]
fn an_unchanged_folder_is_not_read_again_and_any_change_counts_at_once() {
    let (disk, library, repo) = setup();
    let find = || library.find(&Location::of(&repo), "a").unwrap();
    let wait_until_cached = || assert!((0..10_000_000).any(|_| Arc::ptr_eq(&find(), &find())));
    let path = "repo/.claude/agents/team/a.md";
    disk.write(path, file("", "0"));
    wait_until_cached();
    let modified = fs::metadata(disk.path(path)).unwrap().modified().unwrap();
    for body in ["1", "2", "3"] {
        disk.write(path, file("", body));
        fs::File::open(disk.path(path)).unwrap().set_modified(modified).unwrap();
        assert_eq!(find().body, body);
    }
    for earlier in ["repo/.claude/agents/team/0.md", "repo/.pi/agents/z.md"] {
        wait_until_cached();
        disk.write(earlier, file("name: a", earlier));
        assert_eq!(find().body, earlier);
    }
}

#[test]
fn put_replaces_the_defining_file_and_delete_removes_it() {
    let (disk, library, repo) = setup();
    let made = library.put(project(&repo), "new", &file("", "One")).unwrap();
    assert_eq!((made.path.clone(), made.source), (Some(repo.join(".pi/agents/new.md")), AgentSource::Project));
    library.put(None, "new", &file("", "Mine")).unwrap();
    assert_eq!(disk.read("server/agents/new.md"), file("", "Mine"));
    library.delete(project(&repo), "NEW").unwrap();
    assert_eq!(library.find(&Location::of(&repo), "new").unwrap().body, "Mine");
    assert_eq!(library.delete(project(&repo), "new").unwrap_err().code, Code::NotFound);

    disk.write("repo/.claude/agents/x.md", file("name: old\nmax_turns: many", ""));
    library.put(project(&repo), "Old", &file("name: old", "Two")).unwrap();
    assert_eq!(disk.read("repo/.claude/agents/x.md"), file("name: old", "Two"));
    library.put(project(&repo), "old", &file("", "Three")).unwrap();
    assert_eq!(library.find(&Location::of(&repo), "old").unwrap().body, "Three");
    assert!(!repo.join(".claude/agents/x.md").exists());
}

#[test]
fn a_refused_put_changes_nothing() {
    let (disk, library, repo) = setup();
    let original = file("", "Original");
    disk.write("outside/a.md", &original);
    disk.link("repo/.pi/agents/a.md", "outside/a.md");
    disk.write("repo/.pi/agents/taken.md", file("name: other", ""));
    for (name, header, code) in [
        ("b", "max_turns: many", Code::InvalidAgent),
        ("b", "name: c", Code::InvalidRequest),
        ("../b", "", Code::InvalidRequest),
        ("", "", Code::InvalidRequest),
        ("taken", "", Code::InvalidRequest),
        ("a", "", Code::Forbidden),
    ] {
        assert_eq!(library.put(project(&repo), name, &file(header, "")).unwrap_err().code, code, "{name}");
    }
    assert_eq!(repo.join(".pi/agents").read_dir().unwrap().count(), 2);
    library.delete(project(&repo), "a").unwrap();

    disk.link("repo/sub/.pi/agents", "outside");
    assert_eq!(library.put(project(&repo.join("sub")), "b", &original).unwrap_err().code, Code::Forbidden);
    assert_eq!(library.delete(project(&repo.join("sub")), "a").unwrap_err().code, Code::NotFound);
    assert_eq!((disk.read("outside/a.md"), disk.path("outside").read_dir().unwrap().count()), (original, 1));
}

#[test]
fn a_file_with_another_extension_is_named_when_its_agent_is_missed() {
    let (disk, library, repo) = setup();
    for (name, saved_as) in [("a", "a.md.txt"), ("b", "B.markdown"), ("c", "c.MD.rtf"), ("d", "d.TXT")] {
        disk.write(&format!("repo/.pi/agents/{saved_as}"), file("", ""));
        let detail = library.find(&Location::of(&repo), name).unwrap_err().detail;
        assert!(detail.contains(&format!("{saved_as} does not end in `.md`")), "{detail}");
    }
    assert_eq!(library.list(&Location::of(&repo)).problems.len(), 0);
}
