//! What is uncommitted in a run's folder.

use std::time::Duration;

use crate::process::{Command, Lease, SharedSandbox};
use crate::sandbox::Policy;

/// A spawn waits for it.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 1 << 20;
/// LFS cannot work without writing. A file of its that was only touched then shows as changed, and the rest is right.
const ARGUMENTS: &str = "--no-optional-locks -c core.fsmonitor=false -c color.status=false -c core.quotePath=false \
    -c filter.lfs.required=false status --short --no-branch --no-renames --untracked-files=normal --ignore-submodules=dirty";

/// What `git status --short` prints. `None` when it fails, is too slow, or has too much to say.
///
/// Git obeys the repository's settings, so it runs in a sandbox.
pub async fn git_status(policy: &Policy) -> Option<String> {
    let sandbox = SharedSandbox::new(policy.for_a_look()?, Lease::forever());
    let git = Command::new("git").args(ARGUMENTS.split_whitespace()).cwd(policy.workspace()).piped();
    let run = async { sandbox.spawn(git).await?.output(&[], MAX_BYTES).await };
    let output = tokio::time::timeout(PATIENCE, run).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
