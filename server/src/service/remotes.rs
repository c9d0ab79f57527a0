//! Who may reach which repository elsewhere, and with which credential.

use api::{Code, Result, Role};
use workspace::remote::{Access, Remote, Url};

use super::caller::Principal;
use crate::config::{self, Config};

/// The remote with the longest prefix of `url` among those that the caller may use, and its name. An admin needs none.
pub(super) fn find<'a>(
    config: &'a Config,
    principal: &Principal,
    url: &Url,
) -> Result<Option<(&'a str, &'a config::Remote)>> {
    let (is_admin, owner) = (principal.role == Role::Admin, &principal.owner);
    let usable =
        config.remotes.iter().filter(|(_, it)| url.is_under(&it.url) && (is_admin || it.owners.contains(owner)));
    match usable.max_by_key(|(_, remote)| remote.url.segments().len()) {
        None if !is_admin => Err(Code::Forbidden.because(format!(
            "the repository {url} is under no remote that is shared with the owner {owner:?}; see [remotes] in config.toml"
        ))),
        found => Ok(found.map(|(name, remote)| (name.as_str(), remote))),
    }
}

/// The URL by which the caller may use a repository, if there is one. That of a remote comes first, for its credential.
pub(super) fn usable_spelling(config: &Config, principal: &Principal, url: Url) -> Option<Url> {
    let respelled = config.remotes.values().filter_map(|remote| url.respelled_under(&remote.url));
    let is_of_remote = |url: &Url| matches!(find(config, principal, url), Ok(Some(_)));
    let found = [url.clone()].into_iter().chain(respelled).find(is_of_remote);
    found.or_else(|| find(config, principal, &url).is_ok().then_some(url))
}

/// The repository at `url`, with the credential that the caller may use for it. It blocks.
pub(super) fn connect(config: &Config, principal: &Principal, url: &Url) -> Result<Remote> {
    let access = match find(config, principal, url)? {
        None => Access::Own,
        Some((name, remote)) => {
            let unusable = |fault| Code::RemoteFailed.because(format!("the remote {name:?} cannot be used: {fault}"));
            let with_token = |token| Access::Token { username: remote.username.clone(), token };
            remote.token().map_err(unusable)?.map_or(Access::Shared, with_token)
        }
    };
    Ok(Remote { url: url.clone(), access })
}
