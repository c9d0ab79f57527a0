//! What a client needs to start a run from a checkout on its own machine.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use api::operations::{CreateUpload, LocateCheckout};
use api::{CheckoutQuery, Code, Located, MAX_UPLOAD_BYTES, NewUpload, Result, ServerFolder, Upload};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use workspace::remote::Url;

use super::caller::Principal;
use super::site::Site;
use super::{Caller, Handle, invalid, remotes};
use crate::blocking::{blocking, blocking_with};
use crate::config::Config;
use crate::store::Store;

#[derive(Clone)]
pub struct Checkouts {
    pub(super) config: Arc<Config>,
    pub(super) store: Store,
    pub(super) site: Site,
}

impl Handle<LocateCheckout> for Checkouts {
    async fn handle(&self, caller: &Caller, CheckoutQuery { cwd, url }: CheckoutQuery) -> Result<Located> {
        let url = url.as_deref().map(Url::parse).transpose().map_err(|fault| invalid(format!("`url`: {fault}")))?;
        let principal = caller.principal();
        let url = url.and_then(|url| remotes::usable_spelling(&self.config, &principal, url)).map(String::from);
        let folder = blocking_with(&self.site, move |site| folder_at(site, &principal, &cwd?)).await;
        Ok(Located { site: self.site.name.to_string(), folder, url })
    }
}

/// It blocks.
fn folder_at(site: &Site, principal: &Principal, path: &str) -> Option<ServerFolder> {
    let about = site.folder(principal, Some(path)).ok()?.metadata().ok()?;
    Some(ServerFolder {
        changed_at_ms: about.ctime() * 1000 + about.ctime_nsec() / 1_000_000,
        is_under_roots: !principal.roots().is_empty() || !site.roots.is_empty(),
    })
}

impl Handle<CreateUpload> for Checkouts {
    async fn handle(&self, caller: &Caller, NewUpload { data }: NewUpload) -> Result<Upload> {
        let content = blocking(move || BASE64_STANDARD.decode(data)).await.ok().filter(|it| !it.is_empty());
        let content = content.ok_or_else(|| invalid("`data` must be at least one byte in base64, on one line"))?;
        if content.len() > MAX_UPLOAD_BYTES {
            let most = MAX_UPLOAD_BYTES >> 20;
            return Err(Code::TooLarge.because(format!("an upload may hold {most} MiB; send the pack in parts")));
        }
        Ok(Upload { id: self.store.add_upload(&caller.owner, &content).await? })
    }
}
