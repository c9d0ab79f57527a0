//! How far a run has come with its start.

use api::Run;

/// A run with a `repo` learns its agent, and so its model, only once it has fetched that.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Fetching,
    /// It ended before it had its repository, and cannot be resumed.
    Unstarted,
    Begun,
}

impl Stage {
    pub fn of(Run { head, status }: &Run) -> Self {
        match status.outcome {
            _ if head.repo.is_none() || status.worktree.is_some() || status.lifetime_turns > 0 => Self::Begun,
            Some(_) => Self::Unstarted,
            None => Self::Fetching,
        }
    }
}
