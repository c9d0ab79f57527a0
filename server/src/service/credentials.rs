//! Who may use the server's secrets and MCP servers.

use std::collections::BTreeMap;

use api::{Code, Result, Role};
use journal::{Route, Setup};
use workspace::remote::Url;

use super::caller::Principal;
use super::{invalid, quoted};
use crate::config::Config;

/// Refuses a run whose secrets or MCP servers the caller may not use.
pub(super) fn require_shared(config: &Config, principal: &Principal, setup: &Setup) -> Result<()> {
    require_shared_secrets(config, principal, &setup.secrets)?;
    if let Some(name) = setup.definition.runner.as_ref().filter(|_| setup.own_sign_in) {
        require_shared_sign_in(config, principal, name)?;
    }
    if let Some(terms) = &setup.publish {
        super::remotes::find(config, principal, &Url::parse(&terms.url).map_err(invalid)?)?;
    }
    if let Some(folder) = setup.remote_folders.iter().find(|folder| !principal.may_work_in(folder)) {
        return Err(
            Code::Forbidden.because(format!("it reads the remote {folder:?}, which is not under this token's roots"))
        );
    }
    let private = setup.routes.values().find_map(|route| match route {
        Route::Mcp { server, .. } if !config.mcp.get(server).is_some_and(|it| it.shared) => Some(server),
        _ => None,
    });
    // An admin's run that is yet to be resolved may come to have any of them.
    let may_get_any = setup.source.unfetched().is_some_and(|it| it.origin.by_admin && it.admitted.is_some());
    let unshared = || config.mcp.iter().find(|(_, server)| may_get_any && !server.shared).map(|(name, _)| name);
    refuse_private(principal, "MCP server", private.or_else(unshared))
}

/// A run can read its runner's sign-in, and spends what is the operator's.
pub(super) fn require_shared_sign_in(config: &Config, principal: &Principal, runner: &String) -> Result<()> {
    let is_shared = config.runners.get(runner).is_some_and(|it| it.shared);
    refuse_private(principal, "sign-in of the runner", Some(runner).filter(|_| !is_shared))
}

pub(super) fn require_shared_secrets(config: &Config, principal: &Principal, names: &[String]) -> Result<()> {
    let is_shared = |name| config.secrets.get(name).is_some_and(|it| it.owners.contains(&principal.owner));
    refuse_private(principal, "secret", names.iter().find(|name| !is_shared(*name)))
}

/// The values of secrets, or why one cannot be had. It blocks, since a value may be in a file.
pub(super) fn secret_values(config: &Config, names: &[String]) -> Result<BTreeMap<String, String>, String> {
    let value = |name: &String| match config.secrets.get(name).map(|secret| secret.value()) {
        Some(Ok(value)) => Ok((name.clone(), value)),
        Some(Err(error)) => Err(format!("the secret {} has no value: {error:#}", quoted(name))),
        None => Err(format!("there is no secret {}; add it under [secrets] in config.toml", quoted(name))),
    };
    names.iter().map(value).collect()
}

/// Checks that the caller may use a run's secrets and MCP servers, and that the secrets have values.
pub(super) fn require_usable(config: &Config, principal: &Principal, setup: &Setup) -> Result<()> {
    require_shared(config, principal, setup)?;
    require_values(config, &setup.secrets)
}

pub(super) fn require_values(config: &Config, secrets: &[String]) -> Result<()> {
    secret_values(config, secrets).map(drop).map_err(|fault| invalid(format!("`secrets`: {fault}")))
}

fn refuse_private(principal: &Principal, kind: &str, name: Option<&String>) -> Result<()> {
    match name.filter(|_| principal.role < Role::Admin) {
        Some(name) => {
            let (name, owner) = (quoted(name), &principal.owner);
            Err(Code::Forbidden.because(format!("the {kind} {name} is not shared with the owner {owner:?}")))
        }
        None => Ok(()),
    }
}

/// Hides those of the secrets `names` that still have a value. It blocks.
pub(super) fn mask_of(config: &Config, names: &[String]) -> workspace::tools::Mask {
    let values: Vec<_> = names.iter().filter_map(|name| config.secrets.get(name)?.value().ok()).collect();
    workspace::tools::Mask::new(values.iter().map(String::as_str))
}
