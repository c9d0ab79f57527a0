//! Gives the worktrees of runs that start from a URL their remote, and their place in the database.

use std::sync::Arc;

use api::{Code, Result, Role, RunId};
use futures_util::future::BoxFuture;
use journal::Origin;
use workspace::remote::{Remote, Url};
use workspace::worktree::{Archive, Parcel};

use super::caller::Principal;
use super::{invalid, remotes};
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::store::{Epoch, Store, retry_while_database_is_down};

#[derive(Clone)]
pub struct Archives {
    pub(super) config: Arc<Config>,
    pub(super) store: Store,
}

impl Archives {
    pub(super) fn for_reading(&self) -> Arc<dyn Archive> {
        Arc::new(Opened { archives: self.clone(), holder: None })
    }

    /// For the owner of a claim, or for one who has read an ended run at this epoch.
    pub fn for_holder(&self, run: RunId, epoch: Epoch) -> Arc<dyn Archive> {
        Arc::new(Opened { archives: self.clone(), holder: Some((run, epoch)) })
    }
}

/// Work on a worktree that has begun waits out an outage of Postgres, which would otherwise pass for a fault of its files.
struct Opened {
    archives: Archives,
    holder: Option<(RunId, Epoch)>,
}

impl Archive for Opened {
    fn connect<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, Result<Remote>> {
        let role = if origin.by_admin { Role::Admin } else { Role::Member };
        let principal = Principal {
            role,
            owner: origin.owner.clone(),
            scope: String::new(),
            token: None,
            run: None,
            traceparent: None,
        };
        let url = Url::parse(origin.url.as_deref().unwrap_or_default()).map_err(invalid);
        Box::pin(blocking_with(&self.archives.config, move |config| remotes::connect(config, &principal, &url?)))
    }

    fn uploaded<'a>(&'a self, clone: RunId, origin: &'a Origin) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move {
            let (store, mut pack) = (&self.archives.store, Vec::new());
            retry_while_database_is_down(|| store.keep_uploads(&origin.owner, origin.uploads(), clone)).await?;
            for &id in origin.uploads() {
                pack.extend(retry_while_database_is_down(|| store.upload(id)).await?);
            }
            Ok(pack)
        })
    }

    fn labels(&self, clone: RunId) -> BoxFuture<'_, Result<Vec<Vec<u8>>>> {
        Box::pin(retry_while_database_is_down(move || self.archives.store.parcel_labels(clone)))
    }

    fn content(&self, clone: RunId, parcel: i64) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(retry_while_database_is_down(move || self.archives.store.parcel_content(clone, parcel)))
    }

    fn add(&self, parcel: Parcel) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let Some(holder) = self.holder else {
                return Err(Code::Internal.because("a run's files were changed by one who does not hold it"));
            };
            retry_while_database_is_down(|| self.archives.store.add_parcel(&parcel, holder, self.max_bytes())).await
        })
    }

    fn max_bytes(&self) -> u64 {
        u64::from(self.archives.config.checkpoints.max_stored_mib) << 20
    }
}
