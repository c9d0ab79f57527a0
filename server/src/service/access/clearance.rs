//! Whether a caller may act through an object that it has found.
//!
//! The table of operations gives each call its [`Clearance`], and the functions that look a run or a schedule up for a
//! caller apply it, so no operation has a check of its own to forget. Whoever can speak to a run can use what the run was
//! given: its folder, its secrets and its MCP servers.

use std::collections::BTreeSet;
use std::path::Path;

use api::operations::Clearance;
use api::{Code, Repo, Result, Role, RunHead, RunId};
use uuid::Uuid;
use workspace::remote::Url;

use super::Access;
use crate::blocking::blocking;
use crate::service::credentials::{require_shared, require_shared_secrets};
use crate::service::{Caller, invalid, remotes};

/// How many runs' setups are held at once.
const SETUPS_AT_ONCE: usize = 32;

impl Access {
    /// For work in a repository elsewhere, the remotes that are shared with the caller take the place of its roots.
    fn require_folder(&self, caller: &Caller, repo: Option<&Repo>, folder: &str) -> Result<()> {
        match repo {
            _ if caller.clearance < Clearance::Folder => Ok(()),
            Some(Repo { url: Some(url), .. }) => {
                remotes::find(&self.config, &caller.principal(), &Url::parse(url).map_err(invalid)?).map(drop)
            }
            // It has nothing but what its owner has sent.
            Some(_) => Ok(()),
            None if caller.principal().may_work_in(Path::new(folder)) => Ok(()),
            None => Err(Code::Forbidden.because(format!("its folder {folder:?} is not under this token's roots"))),
        }
    }

    pub(super) async fn require_clearance(&self, caller: &Caller, run: &RunHead) -> Result<()> {
        self.require_folder(caller, run.repo.as_ref(), &run.cwd)?;
        match caller.clearance {
            Clearance::Credentials => self.require_may_address(caller, run.id).await,
            Clearance::Owner | Clearance::Folder => Ok(()),
        }
    }

    /// For work that is yet to start, in `folder` and with `secrets`.
    pub(in crate::service) fn require_clearance_for_work(
        &self,
        caller: &Caller,
        (repo, folder): (Option<&Repo>, &str),
        secrets: &[String],
    ) -> Result<()> {
        self.require_folder(caller, repo, folder)?;
        match caller.clearance {
            Clearance::Credentials => require_shared_secrets(&self.config, &caller.principal(), secrets),
            Clearance::Owner | Clearance::Folder => Ok(()),
        }
    }

    /// What a run is told also reaches the runs under it, which it instructs, and those above it, which read its answer.
    pub(in crate::service) async fn require_may_address(&self, caller: &Caller, run: RunId) -> Result<()> {
        let principal = caller.principal();
        if caller.role == Role::Admin && principal.roots().is_empty() {
            return Ok(());
        }
        let lineage = self.store.lineage(run).await?;
        self.require_within_roots(caller, &lineage).await?;
        for runs in lineage.chunks(SETUPS_AT_ONCE).filter(|_| caller.role < Role::Admin) {
            self.store
                .setups(runs)
                .await?
                .iter()
                .try_for_each(|setup| require_shared(&self.config, &principal, setup))?;
        }
        Ok(())
    }

    /// A run reads the whole checkout around its folder, unless the token that started it was kept to that folder.
    async fn require_within_roots(&self, caller: &Caller, runs: &[Uuid]) -> Result<()> {
        let runs = self.store.runs(runs.iter().copied().map(RunId)).await?;
        let local = || runs.iter().map(|stored| &stored.run.head).filter(|run| run.repo.is_none());
        let (principal, mut folders) =
            (caller.principal(), local().map(|run| run.cwd.clone()).collect::<BTreeSet<_>>());
        let kept_to = blocking(move || {
            folders.retain(|folder| principal.is_kept_to(Path::new(folder)));
            folders
        })
        .await;
        let at_risk: Vec<_> = local().filter(|run| kept_to.contains(&run.cwd)).collect();
        for RunHead { id, cwd, .. } in at_risk {
            if !self.store.skim_setup(*id).await?.is_kept_to_cwd {
                return Err(Code::Forbidden.because(format!(
                    "the run {id} reads the whole checkout around {cwd:?}, which is not under this token's roots"
                )));
            }
        }
        Ok(())
    }
}
