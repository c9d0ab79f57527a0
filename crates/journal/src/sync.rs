//! An invocation that brings a run's branch up to date, and how far it has come.

use serde::{Deserialize, Serialize};

use crate::{Sender, Step};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syncing {
    /// With the branch to take in. It follows the invocation's first step.
    Asked(String),
    /// With the commit that this branch is at. The merge comes next.
    Fetched(String),
    /// The files of the latest answer hold that commit, and no conflict.
    Verified,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SyncProgress {
    pub branch: String,
    pub commit: Option<String>,
    /// How often the model has been told how the merge stands.
    pub notices: u32,
    pub is_verified: bool,
}

pub(crate) fn advance(sync: &mut Option<SyncProgress>, step: &Step) {
    match (step, sync) {
        (Step::Sync(Syncing::Asked(branch)), sync) => {
            *sync = Some(SyncProgress { branch: branch.clone(), ..SyncProgress::default() });
        }
        (Step::Sync(Syncing::Fetched(commit)), Some(sync)) => sync.commit = Some(commit.clone()),
        (Step::Sync(Syncing::Verified), Some(sync)) => sync.is_verified = true,
        (Step::Told { source: Sender::Sync, .. }, Some(sync)) => sync.notices += 1,
        (Step::Replied(_), Some(sync)) => sync.is_verified = false,
        _ => {}
    }
}
