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
use crate::store::{Epoch, Store, StoredRun, retry_while_database_is_down};

#[derive(Clone)]
pub struct Archives {
    pub(super) config: Arc<Config>,
    pub(super) store: Store,
}

/// Who uses an archive.
#[derive(Clone, Copy)]
enum User {
    Reader,
    /// One who has read an ended run at this epoch, and is refused when Postgres is away.
    Caller(RunId, Epoch),
    /// The holder of a claim, who waits for Postgres.
    Owner(RunId, Epoch),
}

impl Archives {
    pub(super) fn for_reading(&self) -> Arc<dyn Archive> {
        Arc::new(Opened(self.clone(), User::Reader))
    }

    pub(super) fn for_caller(&self, stored: &StoredRun) -> Arc<dyn Archive> {
        Arc::new(Opened(self.clone(), User::Caller(stored.run.head.id, stored.epoch)))
    }

    pub fn for_owner(&self, run: RunId, epoch: Epoch) -> Arc<dyn Archive> {
        Arc::new(Opened(self.clone(), User::Owner(run, epoch)))
    }
}

struct Opened(Archives, User);

impl Opened {
    async fn call<T, F: Future<Output = Result<T>>>(&self, mut call: impl FnMut() -> F) -> Result<T> {
        if matches!(self.1, User::Owner(..)) { retry_while_database_is_down(call).await } else { call().await }
    }
}

impl Archive for Opened {
    fn connect<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, Result<Remote>> {
        let role = if origin.by_admin { Role::Admin } else { Role::Member };
        let principal = Principal { role, owner: origin.owner.clone(), scope: String::new(), token: None, run: None };
        let url = Url::parse(origin.url.as_deref().unwrap_or_default()).map_err(invalid);
        Box::pin(blocking_with(&self.0.config, move |config| remotes::connect(config, &principal, &url?)))
    }

    fn uploaded<'a>(&'a self, clone: RunId, origin: &'a Origin) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move {
            let (store, mut pack) = (&self.0.store, Vec::new());
            self.call(|| store.keep_uploads(&origin.owner, origin.uploads(), clone)).await?;
            for &id in origin.uploads() {
                pack.extend(self.call(|| store.upload(id)).await?);
            }
            Ok(pack)
        })
    }

    fn labels(&self, clone: RunId) -> BoxFuture<'_, Result<Vec<Vec<u8>>>> {
        Box::pin(self.call(move || self.0.store.parcel_labels(clone)))
    }

    fn content(&self, clone: RunId, parcel: i64) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(self.call(move || self.0.store.parcel_content(clone, parcel)))
    }

    fn add(&self, parcel: Parcel) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (User::Caller(run, epoch) | User::Owner(run, epoch)) = self.1 else {
                return Err(Code::Internal.because("a run's files were changed by one who does not hold it"));
            };
            self.call(|| self.0.store.add_parcel(&parcel, (run, epoch), self.max_bytes())).await
        })
    }

    fn max_bytes(&self) -> u64 {
        u64::from(self.0.config.checkpoints.max_stored_mib) << 20
    }
}
