//! What the policy opens and prepares on a made-up machine. The tools' tests check that commands are held to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::fixture::Folders;

struct Machine {
    disk: Folders,
    settings: Settings,
    variables: Variables,
    run: Run,
}

impl Machine {
    fn new() -> Self {
        let disk = Folders::new();
        fs::create_dir(disk.path("user")).unwrap();
        let variables = [("HOME".to_owned(), disk.path("user").display().to_string())].into();
        let run = Run {
            sign_in_files: Vec::new(),
            id: RunId::generate(),
            owner: "ops".into(),
            cwd: disk.path("repo"),
            is_kept_to_cwd: false,
            remotes: Vec::new(),
        };
        Self { disk, settings: Settings::default(), variables, run }
    }

    fn search(&mut self, folders: &[&str]) {
        let folders = folders.iter().map(|folder| self.disk.path(folder)).chain(["/usr/bin".into()]);
        self.variables.insert("PATH".into(), std::env::join_paths(folders).unwrap().into_string().unwrap());
    }

    fn program(&self, path: &str) {
        self.disk.write(path, "#!/bin/sh\n");
        fs::set_permissions(self.disk.path(path), Permissions::from_mode(0o755)).unwrap();
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox::with_variables(self.settings.clone(), &self.disk.path("server"), self.variables.clone())
    }

    fn policy_in(&self, sandbox: &Sandbox) -> Policy {
        sandbox.policy_of_run(self.run.clone(), self.settings.mode, &self.run.cwd, Grants::default())
    }

    fn policy(&self) -> Policy {
        self.policy_in(&self.sandbox())
    }

    fn environment(&self) -> Variables {
        self.policy().environment().unwrap().into_iter().collect()
    }

    /// Makes the files that are missing, and checks that only those with a `+` are readable.
    fn assert_reads(&self, sandbox: &Sandbox, files: &str) {
        let files: Vec<_> = files.split_whitespace().map(|file| file.split_at(1)).collect();
        files.iter().filter(|(_, file)| !self.disk.path(file).exists()).for_each(|(_, file)| self.disk.write(file, ""));
        let policy = self.policy_in(sandbox);
        for (sign, file) in files {
            assert_eq!(policy.open_read(&self.disk.path(file)).is_ok(), sign == "+", "{file}");
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.sandbox().remove_folders(self.run.id, crate::sandbox::Removal::AtEnd).unwrap();
    }
}

#[test]
fn a_folder_on_the_path_opens_its_toolchain_and_nothing_around_it() {
    let mut machine = Machine::new();
    machine.search(&[
        "user",
        "user/bin",
        "user/.local/bin",
        "user/.cargo/bin",
        "user/go/bin",
        "user/sdk/go/bin",
        "user/a/.venv/bin",
        "user/b/node_modules/.bin",
        "user/c/bin",
        "user/d/bin",
        "user/e",
        "user/.ssh",
        "server/bin",
    ]);
    ["user/tool", "user/e/run", "user/apps/x/bin/x", "user/f/target/y"].iter().for_each(|it| machine.program(it));
    machine.disk.link("user/.local/bin/x", "user/apps/x/bin/x");
    machine.disk.link("user/.local/bin/y", "user/f/target/y");
    machine.disk.link("user/.local/bin/data", "user/notes");
    machine.disk.link("user/.local/bin/folder", "user/f");
    machine.assert_reads(
        &machine.sandbox(),
        "+user/tool +user/bin/a -user/notes -user/lib/a +user/.local/bin/a +user/.local/lib/a -user/.local/share/a
         +user/.cargo/bin/a -user/.cargo/credentials.toml -user/.cargo/config.toml +user/.rustup/a
         +user/go/bin/a -user/go/src/a +user/sdk/go/pkg/tool/a +user/sdk/go/src/a
         +user/a/.venv/pyvenv.cfg +user/a/.venv/lib/a -user/a/.env +user/b/node_modules/p/a -user/b/.env
         -user/c/.git/HEAD +user/c/bin/a -user/c/lib/a -user/d/pyproject.toml +user/d/pyvenv.cfg +user/d/lib/a
         -user/e/.git/HEAD +user/e/run -user/e/.env +user/apps/x/lib/a -user/apps/x/data -user/apps/a
         +user/f/target/y -user/f/target/a -user/f/.env -user/.ssh/a -server/bin/a",
    );
}

#[test]
fn what_is_installed_or_configured_later_counts_for_the_next_run() {
    let mut machine = Machine::new();
    machine.search(&["user/.local/bin"]);
    machine.program("user/apps/x/bin/x");
    let sandbox = machine.sandbox();
    machine.assert_reads(&sandbox, "-user/apps/x/bin/x");
    machine.disk.link("user/.local/bin/x", "user/apps/x/bin/x");
    machine.assert_reads(&sandbox, "+user/apps/x/bin/x");
    let registry = "npm.test:8443".parse().unwrap();
    let is_registry = || sandbox.0.surveys.current().tool_settings.registries.contains(&registry);
    machine.disk.write("repo/.npmrc", "registry=https://npm.test:8443");
    assert!(!is_registry());
    machine.disk.write("user/.npmrc", "registry=https://npm.test:8443");
    assert!(is_registry());
}

#[test]
fn a_setting_opens_the_files_that_its_tool_reads_and_no_other_path_that_it_mentions() {
    let machine = Machine::new();
    let [vendor, projects] = ["vendor", "projects"].map(|name| machine.disk.path(name).display().to_string());
    let cargo = format!("source.a.directory = '{vendor}'\nbuild.rustflags = ['--remap-path-prefix={projects}=.']");
    machine.disk.write("user/.cargo/config.toml", cargo);
    machine.disk.write("user/.npmrc", "cafile=~/ca.pem\ncache=~/other");
    machine.disk.write("user/.gitconfig", format!("[safe]\ndirectory = {projects}\n[core]\nhooksPath = ~/hooks"));
    machine.assert_reads(&machine.sandbox(), "+vendor/a +user/ca.pem +user/hooks/a -projects/a -user/other/a");
}

#[test]
fn credentials_stay_hidden_in_a_workspace_and_in_what_the_settings_open() {
    let mut machine = Machine::new();
    let files = "+user/notes -user/.ssh/key -user/.bash_history -user/.npmrc -user/.config/pip/pip.conf -server/token";
    machine.settings.readable = vec![machine.disk.path("")];
    machine.assert_reads(&machine.sandbox(), files);
    (machine.settings.readable, machine.run.cwd) = (Vec::new(), machine.disk.path("user"));
    machine.assert_reads(&machine.sandbox(), files);
    machine.settings.readable = vec!["~/.npmrc".into(), "~/.ssh".into()];
    machine.assert_reads(&machine.sandbox(), "+user/.npmrc -user/.ssh/key");
}

#[test]
fn the_checkout_around_a_subfolder_is_readable_unless_it_is_the_home_or_beyond_the_callers_roots() {
    let mut machine = Machine::new();
    machine.run.cwd = machine.disk.path("repo/sub");
    machine.assert_reads(&machine.sandbox(), "+repo/sub/a +repo/a +repo/.git/HEAD -a");
    assert!(machine.policy().destination(&machine.disk.path("repo/a")).is_err());
    machine.run.is_kept_to_cwd = true;
    machine.assert_reads(&machine.sandbox(), "+repo/sub/a -repo/a -repo/.git/HEAD");
    machine.run.is_kept_to_cwd = false;
    machine.variables.insert("HOME".into(), machine.disk.path("repo").display().to_string());
    machine.assert_reads(&machine.sandbox(), "+repo/sub/a -repo/a -repo/.git/HEAD");
}

#[test]
fn another_members_workspace_stays_closed_on_the_path_and_in_a_readable_folder() {
    let mut machine = Machine::new();
    machine.search(&["srv/theirs/.venv/bin", "srv/mine/.venv/bin"]);
    (machine.run.cwd, machine.settings.readable) = (machine.disk.path("srv/mine"), vec![machine.disk.path("srv")]);
    let sandbox = machine.sandbox();
    sandbox.set_roots(["srv/mine", "srv/theirs", "user"].map(|root| machine.disk.path(root)).into());
    machine
        .assert_reads(&sandbox, "+srv/a +srv/mine/.venv/bin/a -srv/theirs/a -srv/theirs/.venv/bin/a +user/.rustup/a");
    let environment: Variables = machine.policy_in(&sandbox).environment().unwrap().into_iter().collect();
    assert_eq!(environment["PATH"], format!("{}:/usr/bin", machine.disk.path("srv/mine/.venv/bin").display()));
}

#[test]
fn a_home_leads_to_what_is_open_and_holds_copies_of_the_settings() {
    let mut machine = Machine::new();
    machine.settings.readable = vec!["~/.config".into()];
    machine.settings.writable = vec!["~/.ccache".into(), "~/.cache/pip".into()];
    for file in ["data/ccache/a", "user/.rustup/a", "user/.config/tool/a", "user/.config/gh/a", "user/.cache/pip/a"] {
        machine.disk.write(file, "theirs");
    }
    machine.disk.link("user/.ccache", "data/ccache");
    machine.disk.write("user/.config/pip/pip.conf", "[global]\nindex-url = https://u:p@a.test\n");
    let environment = machine.environment();
    let read = |path: &str| fs::read_to_string(Path::new(&environment["HOME"]).join(path)).unwrap_or_default();
    assert_eq!([".ccache/a", ".rustup/a", ".config/tool/a", ".cache/pip/a"].map(read), ["theirs"; 4]);
    assert_eq!([".config/gh/a", ".config/pip/pip.conf"].map(read), ["", "[global]\nindex-url = https://a.test\n"]);
    assert_eq!(Path::new(&environment["RUSTUP_HOME"]), machine.disk.path("user/.rustup"));
    assert_eq!(Path::new(&environment["PIP_CACHE_DIR"]), machine.disk.path("user/.cache/pip"));
}

#[test]
fn caches_are_shared_only_by_one_owners_runs_of_one_mode() {
    let mut machine = Machine::new();
    let first = machine.environment()["CARGO_HOME"].clone();
    machine.sandbox().remove_folders(machine.run.id, crate::sandbox::Removal::AtEnd).unwrap();
    machine.run.id = RunId::generate();
    assert_eq!(machine.environment()["CARGO_HOME"], first);
    assert!(machine.policy().may_write(first.as_ref()));
    for (owner, mode) in
        [("ops", SandboxMode::ReadOnly), ("OPS", SandboxMode::Workspace), ("../ops", SandboxMode::Workspace)]
    {
        (machine.run.owner, machine.settings.mode) = (owner.into(), mode);
        assert!(!machine.policy().may_read(first.as_ref()), "{owner}");
        assert!(machine.policy().may_write(machine.environment()["CARGO_HOME"].as_ref()), "{owner}");
    }
}

#[test]
fn caches_that_are_too_large_are_emptied_once_no_run_uses_them() {
    let mut machine = Machine::new();
    machine.settings.max_cache_mib = 1;
    let (sandbox, file) = (machine.sandbox(), Path::new(&machine.environment()["GOMODCACHE"]).join("a"));
    fs::write(&file, "small").unwrap();
    sandbox.tidy().unwrap();
    assert!(file.exists());
    fs::write(&file, vec![1; 2 << 20]).unwrap();
    fs::set_permissions(file.parent().unwrap(), Permissions::from_mode(0o555)).unwrap();
    let policy = machine.policy_in(&sandbox);
    policy.environment().unwrap();
    sandbox.tidy().unwrap();
    assert!(file.exists());
    drop(policy);
    // A process that another test is starting holds a copy of the lock for a moment.
    while file.exists() {
        sandbox.tidy().unwrap();
    }
    assert!(Path::new(&machine.environment()["GOMODCACHE"]).is_dir());
}

#[test]
fn folders_are_made_for_the_first_command_and_last_until_they_are_removed() {
    let machine = Machine::new();
    let (sandbox, run) = (machine.sandbox(), machine.run.id);
    machine.assert_reads(&sandbox, "+repo/a -user/a");
    assert!(!sandbox.has_folders(run));
    let files = ["HOME", "TMPDIR"].map(|name| Path::new(&machine.environment()[name]).join("a"));
    files.iter().for_each(|file| fs::write(file, "").unwrap());
    machine.environment();
    assert!(files.iter().all(|file| file.exists()));
    assert_eq!(sandbox.runs_with_folders(), [run]);
    sandbox.remove_folders(run, crate::sandbox::Removal::AtEnd).unwrap();
    assert!(files.iter().all(|file| !file.parent().unwrap().exists()) && !sandbox.has_folders(run));
}

#[test]
fn a_temporary_folder_that_someone_else_has_planted_is_not_used() {
    let machine = Machine::new();
    let temporary = machine.environment()["TMPDIR"].clone();
    fs::remove_dir(&temporary).unwrap();
    std::os::unix::fs::symlink(machine.disk.path("repo"), &temporary).unwrap();
    let refused = machine.policy().environment();
    fs::remove_file(&temporary).unwrap();
    assert!(refused.unwrap_err().to_string().contains("cannot make"));
}

#[test]
fn variables_reach_a_command_without_their_passwords() {
    let mut machine = Machine::new();
    for name in
        ["PIP_INDEX_URL", "GOPROXY", "CARGO_REGISTRIES_A_INDEX", "CARGO_REGISTRIES_A_TOKEN", "HTTPS_PROXY", "UV_INDEX"]
    {
        machine.variables.insert(name.into(), "https://u:SECRET@a.test".into());
    }
    machine.settings.pass_env = vec!["UV_*".into()];
    let environment = machine.environment();
    let with_secret: Vec<_> = environment.iter().filter(|(_, value)| value.contains("SECRET")).map(|it| it.0).collect();
    assert_eq!(with_secret, ["UV_INDEX"]);
    assert_eq!(
        ["PIP_INDEX_URL", "GOPROXY", "CARGO_REGISTRIES_A_INDEX"].map(|name| &environment[name]),
        ["https://a.test"; 3]
    );
}
