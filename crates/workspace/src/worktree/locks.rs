//! The lock files that git leaves behind when it is killed, or the power fails. It refuses to work until they are gone.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::git::Git;
use super::{Plan, Result, disk};

/// A git that is alive holds a ref's lock for far less, and one whose server has died has half a second to clean up.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(2);

impl Plan {
    /// From the run's own repository, and from its clone if it has one. None of the run's commands may be running.
    pub(super) async fn remove_stale_locks(&self, git: &Git) -> Result<()> {
        let names =
            ["HEAD", "ORIG_HEAD", "AUTO_MERGE", "index", "config", "shallow", "packed-refs", &self.branch_ref()];
        let locks = names.map(|name| format!("{name}.lock")).into_iter().chain(["packed-refs.new".into()]);
        disk::remove(locks.map(|name| self.git_dir().join(name))).await?;

        // The runs under it put their branches there at any time, so a lock on another ref may be in use.
        let found = self.locks_on_refs(git).await?;
        if found.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(LOCK_PATIENCE).await;
        disk::remove(&found & &self.locks_on_refs(git).await?).await
    }

    async fn locks_on_refs(&self, git: &Git) -> Result<BTreeSet<PathBuf>> {
        let clone = self.remote.as_ref().map(|_| (self.users_repository(git).policy, self.common_dir.join("refs")));
        let folders = [(self.repository(git).policy, self.git_dir().join("refs"))].into_iter().chain(clone);
        let files = folders
            .flat_map(|(policy, refs)| disk::files_below(&policy, &refs).into_iter().map(move |file| refs.join(file)));
        disk::blocking(move || Ok(files.filter(|file| file.extension().is_some_and(|it| it == "lock")).collect())).await
    }
}
