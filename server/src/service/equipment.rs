//! What a run works with: its sandbox, its secrets, its model and its tools. These functions block.

use std::sync::Arc;

use agent::agent_loop::Equipment;
use agent::{mcp, prompt};
use api::{Outcome, Result, RunHead, SandboxMode};
use journal::{End, Setup};
use models::{Catalog, Model};
use workspace::network::RunHosts;
use workspace::process::Lease;
use workspace::sandbox::{Policy, Run, Sandbox};
use workspace::tools::{Workspace, WorkspaceOptions};
use workspace::worktree::Plan;

use super::credentials::secret_values;
use crate::config::Config;
use crate::home::Home;

/// Makes a run's equipment from its stored setup.
#[derive(Clone)]
pub struct Provisioner {
    pub(super) config: Arc<Config>,
    pub(super) home: Home,
    pub(super) sandbox: Sandbox,
    pub(super) catalog: Arc<Catalog>,
    pub(super) mcp: mcp::Servers,
    pub(super) checkpoints: workspace::checkpoints::Store,
}

impl Provisioner {
    /// The equipment of a claimed run, or the end that its lack calls for.
    pub fn equip(&self, head: &RunHead, setup: &Setup, lease: Lease) -> Result<Equipment, End> {
        let workspace = self.workspace(head, setup, lease.clone())?;
        let model = self.catalog.resolve(&head.model).map_err(|error| End::error(error.code.as_str(), error.detail))?;
        let mcp = self.mcp.session(mcp::SessionOptions { cwd: workspace.root().into(), lease });
        Ok(Equipment { model, workspace, mcp })
    }

    pub fn workspace(&self, head: &RunHead, setup: &Setup, lease: Lease) -> Result<Workspace, End> {
        let root = setup.source.folder(head);
        // The loop makes a run's own worktree, and any that started from a URL.
        if setup.source.own_worktree().is_none() && head.repo.is_none() && !root.is_dir() {
            return Err(End::because(Outcome::Lost, format!("its workspace {} is gone", root.display())));
        }
        let mut secrets = self.signed_in_runner(setup, head).map(|it| it.sign_in_env.clone()).unwrap_or_default();
        secrets.extend(
            secret_values(&self.config, &setup.secrets).map_err(|fault| End::error("secret_unavailable", fault))?,
        );
        Ok(Workspace::new(WorkspaceOptions {
            policy: self.policy_of_tools(setup, head),
            root,
            env: setup.env.clone(),
            secrets,
            lease,
            run: head.id,
            top: setup.source.root(head),
            checkpoints: self.checkpoints.clone(),
        }))
    }

    pub fn model(&self, id: &str) -> Option<Model> {
        self.catalog.resolve(id).ok()
    }

    /// [`Self::policy`], with what the agent's rules need of it.
    pub(super) fn policy_of_tools(&self, setup: &Setup, head: &RunHead) -> Policy {
        let policy = self.policy(setup, head);
        if setup.definition.guards_outside() { policy.with_confined_symlinks() } else { policy }
    }

    /// What a run's tools may touch.
    pub(super) fn policy(&self, setup: &Setup, head: &RunHead) -> Policy {
        self.policy_in(setup.sandbox, setup, head)
    }

    pub(super) fn policy_in(&self, mode: SandboxMode, setup: &Setup, head: &RunHead) -> Policy {
        let project = setup.source.project(head);
        let mut grants = prompt::grants(&setup.definition, &project, self.home.path(), &head.owner);
        if let Some(of_worktree) = setup.source.worktree().map(|plan| Plan::from(plan).grants()) {
            grants.readable.extend(of_worktree.readable);
            grants.writable.extend(of_worktree.writable);
        }
        let runner = head.runner.as_ref().and_then(|name| self.config.runners.get(name));
        grants.readable.extend(runner.into_iter().flat_map(runner::Settings::installation));
        let signed_in = self.signed_in_runner(setup, head);
        let (owner, cwd) = (head.owner.clone(), project);
        let run = Run {
            id: head.id,
            owner,
            cwd,
            is_kept_to_cwd: setup.is_kept_to_cwd,
            remotes: setup.remote_folders.clone(),
            sign_in_files: signed_in.map(|runner| runner.sign_in_files.clone()).unwrap_or_default(),
        };
        let policy = self.sandbox.policy_of_run(run, mode, &setup.source.folder(head), grants);
        let policy = policy.with_hosts(RunHosts {
            narrowing: setup.definition.network.clone(),
            remotes: setup
                .remotes
                .iter()
                .chain(signed_in.into_iter().flat_map(|it| &it.sign_in_hosts))
                .cloned()
                .collect(),
            may_ask: !setup.definition.never_asks && head.runner.is_none(),
            needs_gateway: head.runner.is_some(),
        });
        let has_unasked_commands =
            !setup.prepare.is_empty() || !setup.definition.hooks.is_empty() || head.runner.is_some();
        let is_approved = setup.definition.always_asks("bash") && !has_unasked_commands;
        if is_approved && workspace::sandbox::available().is_err() { policy.with_approved_commands() } else { policy }
    }

    /// The run's runner, if that uses its own sign-in and still may.
    fn signed_in_runner(&self, setup: &Setup, head: &RunHead) -> Option<&runner::Settings> {
        self.config.runners.get(head.runner.as_ref()?).filter(|runner| setup.own_sign_in && runner.own_sign_in)
    }
}
