//! Finds the server that a command talks to, and starts one when there is none.

use anyhow::{Context, Result, bail};
use api::operations::ListRuns;
use api::{Phase, RunKind, RunQuery};
use models::is_loopback;
use reqwest::Url;

use super::client::{Client, Failure};
use super::terminal::{note, warn};
use crate::config::Config;
use crate::home::{Home, read_line, variable};
use crate::local::{self, Launcher, Presence};

/// The server at `SUBAGENTD_URL`, or else this home's.
pub async fn existing(home: &Home) -> Result<Client> {
    if let Some(url) = variable("SUBAGENTD_URL") {
        return client(home, parse_url(&url)?);
    }
    let address = match Presence::find(home)? {
        Some(server) => server.listen,
        None => Config::load(home, Vec::new())?.listen,
    };
    if !local::is_taken(address).await {
        bail!(Failure::Away(format!(
            "no server is running at {address}. `subagentd start` starts one, and SUBAGENTD_URL selects another"
        )));
    }
    client(home, local::url(address)?)
}

/// Whether [`or_start`] would replace this home's server, were it idle.
pub fn would_restart(home: &Home) -> bool {
    match (variable("SUBAGENTD_URL"), Presence::find(home), Config::load(home, Vec::new())) {
        (None, Ok(Some(server)), Ok(config)) => is_outdated(&server, home, &config),
        _ => false,
    }
}

/// A shell with no provider has nothing better to offer.
fn is_outdated(server: &Presence, home: &Home, config: &Config) -> bool {
    server.is_outdated(home, config) && local::check_provider(home, config).is_ok()
}

/// Like [`existing`], but this home's server is started if need be.
pub async fn or_start(home: &Home) -> Result<Client> {
    if variable("SUBAGENTD_URL").is_some() {
        return existing(home).await;
    }
    let config = Config::load(home, Vec::new())?;
    let running = Presence::find(home)?;
    let is_outdated = |server: &Presence| is_outdated(server, home, &config);
    if !running.as_ref().is_some_and(is_outdated) {
        let address = running.as_ref().map_or(config.listen, |server| server.listen);
        if local::is_ready(address).await {
            return client(home, local::url(address)?);
        }
    }
    if running.is_none() && !local::is_taken(config.listen).await {
        local::check_provider(home, &config)?;
    }

    // Of several commands that get here together, one starts the server and the others find it.
    let launcher = Launcher::take_turn(home).await?;
    let address = match Presence::find(home)? {
        Some(server) => {
            let is_gone =
                !server.wait_until_ready(home).await? || is_outdated(&server) && retire(home, &server).await?;
            (!is_gone).then_some(server.listen)
        }
        None if local::is_taken(config.listen).await => {
            local::wait_for_stranger(config.listen).await?;
            Some(config.listen)
        }
        None => None,
    };
    let url = local::url(address.unwrap_or(config.listen))?;
    if address.is_none() {
        local::check_provider(home, &config)?;
        let origin = url.origin().ascii_serialization();
        note(&format!("Starting a server in the background at {origin} (`subagentd shutdown` stops it)"));
        launcher.start(&config).await?;
    }
    client(home, url)
}

/// Stops a server that has outdated settings, unless it is at work.
async fn retire(home: &Home, server: &Presence) -> Result<bool> {
    let everywhere = client(home, local::url(server.listen)?)?.everywhere_if(true);
    for phase in [Phase::Queued, Phase::Running, Phase::Waiting] {
        // A team is live until it is ended, but at work only while one of its agents is.
        let kind = Some(RunKind::Agent).filter(|_| phase == Phase::Waiting);
        let live = RunQuery { phase: Some(phase), kind, nested: Some(true), limit: Some(1), ..RunQuery::default() };
        if !everywhere.call::<ListRuns>(&live).await?.items.is_empty() {
            warn(
                "the version, provider variables or settings have changed, but the server is busy and keeps its old ones; \
                 after `subagentd shutdown` the next run gets the new ones",
            );
            return Ok(false);
        }
    }
    note("The version, provider variables or settings have changed: restarting the idle server");
    local::shutdown(home).await?;
    Ok(true)
}

fn client(home: &Home, url: Url) -> Result<Client> {
    let token = match variable("SUBAGENTD_TOKEN") {
        Some(token) => token,
        // This home's token is not for other machines to see.
        None if variable("SUBAGENTD_URL").is_some() && !is_loopback(&url) => {
            bail!("set SUBAGENTD_TOKEN to a token of the server at SUBAGENTD_URL")
        }
        None => read_line(&home.path().join("token")).with_context(|| {
            format!("set SUBAGENTD_TOKEN to a token of the server at {url}, or SUBAGENTD_HOME to its home")
        })?,
    };
    Client::new(url, token)
}

/// Takes an address as people paste it: with no scheme, or with the `/v1`.
fn parse_url(text: &str) -> Result<Url> {
    let text = text.trim_end_matches('/').trim_end_matches("/v1");
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("SUBAGENTD_URL is not an address such as http://127.0.0.1:7411")
}
