//! What is done to a run, each in a file of its own.

mod changes;
mod compact;
mod control;
mod fork;
mod pending;
mod resolve;
mod result;
mod resume;
mod retire;
mod spawn;
mod sync;
mod transcript;
mod worktree;

use api::{Code, Result};

pub(super) use self::changes::Changes;
pub(super) use self::compact::Compactor;
pub(super) use self::control::Control;
pub(super) use self::result::{Results, Wait};
pub(super) use self::retire::Retention;
pub(super) use self::spawn::Launcher;
pub(super) use self::transcript::Transcripts;
pub(super) use self::worktree::Worktrees;

/// Does a job that must not stop half way, even if its caller hangs up.
pub(super) async fn to_the_end<T: Send + 'static>(job: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let done = tokio::spawn(job).await;
    done.unwrap_or_else(|_| Err(Code::Unavailable.because("the node stopped before it had finished; try again")))
}
