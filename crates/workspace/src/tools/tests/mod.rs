//! The tools, on real files and processes, inside the real sandbox.

mod bash;
mod confinement;
mod files;
mod git_guard;
mod resources;
mod sandbox;
mod search;

use std::fs;
use std::path::{Path, PathBuf};

use api::SandboxMode;
use journal::message::ToolOutput;
use journal::seen::Expected;
use journal::tool::Tool;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{Terms, Workspace, WorkspaceOptions};
use crate::process::Lease;
use crate::sandbox::{Grants, Run, Sandbox, Settings};

const SECRET: &str = "s3cr3t-t0k3n-value";

/// A made-up machine, with `user/`, `server/` and `work/` in a folder that is not a temporary one.
struct Machine {
    _cleanup: Cleanup,
    _folder: TempDir,
    base: PathBuf,
    server_home: PathBuf,
    root: PathBuf,
    settings: Settings,
    grants: Grants,
    lease: Lease,
    run: api::RunId,
}

impl Machine {
    fn new() -> Self {
        let folder = tempfile::tempdir_in(std::env::home_dir().unwrap()).unwrap();
        let base = folder.path().canonicalize().unwrap();
        let (server_home, root) = (base.join("server"), base.join("work"));
        for made in [&server_home, &root, &base.join("user")] {
            fs::create_dir(made).unwrap();
        }
        let (settings, grants) = Default::default();
        let run = api::RunId::generate();
        Self {
            _cleanup: Cleanup(server_home.clone(), run),
            _folder: folder,
            base,
            server_home,
            root,
            settings,
            grants,
            lease: Lease::forever(),
            run,
        }
    }

    fn with(namespaces: bool) -> Self {
        let machine = Self::new();
        Self { settings: Settings { namespaces, ..Settings::default() }, ..machine }
    }

    /// A relative `path` starts at the workspace.
    fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn options(&self) -> WorkspaceOptions {
        let variables = [
            ("HOME", self.base.join("user").display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("LC_TIME", "C".into()),
            ("PROVIDER_KEY", "not-for-commands".into()),
            ("ASKED_FOR", "passed".into()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
        let sandbox = Sandbox::with_variables(self.settings.clone(), &self.server_home, variables);
        let run = Run {
            sign_in_files: Vec::new(),
            id: self.run,
            owner: "ops".into(),
            cwd: self.root.clone(),
            is_kept_to_cwd: false,
            remotes: Vec::new(),
        };
        WorkspaceOptions {
            root: self.root.clone(),
            policy: sandbox.policy_of_run(run, self.settings.mode, &self.root, self.grants.clone()),
            env: [("GREETING".into(), "hello".into())].into(),
            secrets: [("TOKEN".into(), SECRET.into())].into(),
            lease: self.lease.clone(),
            run: self.run,
            top: self.root.clone(),
            checkpoints: crate::checkpoints::Store::new(&self.server_home, u64::MAX),
        }
    }

    fn open(&self) -> Workspace {
        Workspace::new(self.options())
    }

    fn open_in(&mut self, mode: SandboxMode) -> Workspace {
        self.settings.mode = mode;
        self.open()
    }
}

/// Removes the run's temporary folder, which is outside the machine's.
struct Cleanup(PathBuf, api::RunId);

impl Drop for Cleanup {
    fn drop(&mut self) {
        Sandbox::with_variables(Settings::default(), &self.0, [].into())
            .remove_folders(self.1, crate::sandbox::Removal::AtEnd)
            .ok();
    }
}

impl Workspace {
    async fn call(&self, tool: Tool, args: Value) -> ToolOutput {
        self.run(tool, args.as_object().unwrap(), &Terms::default(), &CancellationToken::new(), &|_| {}).await
    }

    async fn patch(&self, tool: Tool, args: &api::Object) -> Option<String> {
        self.propose(tool, args, &Expected::default()).await.ok()?.patch
    }

    async fn ok(&self, tool: Tool, args: Value) -> String {
        let output = self.call(tool, args.clone()).await;
        assert!(!output.is_error, "{tool} {args}: {}", output.text);
        output.text
    }

    async fn fails(&self, tool: Tool, args: Value, cause: &str) {
        let output = self.call(tool, args.clone()).await;
        assert!(output.is_error && output.text.contains(cause), "{tool} {args}: {}", output.text);
    }

    async fn sh(&self, command: &str) -> String {
        self.ok(Tool::Bash, json!({ "command": command })).await
    }

    async fn sh_fails(&self, command: &str, cause: &str) {
        self.fails(Tool::Bash, json!({ "command": command }), cause).await;
    }
}
