//! Where new work is to be done: in a folder that the server has, in a repository that it fetches, or in a checkout that
//! is sent to it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use api::operations::LocateCheckout;
use api::{CheckoutQuery, Located, Repo};
use workspace::remote::Url;

use super::checkout::{Checkout, Remote};
use super::client::Client;
use super::input;
use super::terminal::note;
use crate::config::Config;
use crate::home::{Home, read_line, variable};

#[derive(clap::Args, Clone)]
pub struct Place {
    /// A repository's URL, which the server fetches and works in
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// Its branch, tag or commit, or a ref such as refs/pull/7/head [default: its default branch]
    #[arg(long = "ref", value_name = "REF", requires = "repo")]
    reference: Option<String>,
    /// The folder to work in; with --repo, a folder of the repository [default: the current one, or its top]
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<String>,
    /// Work in the server's folder at this path, and never send the checkout
    #[arg(long, conflicts_with_all = ["repo", "send", "no_remote"])]
    in_place: bool,
    /// Send the checkout, even if the server has this folder
    #[arg(long, conflicts_with = "repo")]
    send: bool,
    /// Send the checkout with all of its history, for a server that cannot fetch its remote
    #[arg(long, conflicts_with = "repo")]
    no_remote: bool,
}

/// The `repo` and the `cwd` of a call.
pub type Parameters = (Option<Repo>, Option<String>);

enum Found {
    /// The server can get at the files by itself.
    Named(Parameters),
    /// Its remote has the URL that the server knows it by.
    Elsewhere(Checkout, Option<Remote>),
}

impl Place {
    /// Whether the flags choose a folder of this machine.
    pub fn names_a_folder(&self) -> bool {
        self.repo.is_none() && self.cwd.is_some()
    }

    /// The same flags, as if they were given in `folder`.
    pub fn at(self, folder: &str) -> Self {
        if self.repo.is_some() { self } else { Self { cwd: Some(folder.into()), ..self } }
    }

    /// The folder in which the server would work, if it has that itself.
    pub async fn server_folder(self, client: &Client, home: &Home) -> Result<Option<String>> {
        Ok(match self.find(client, home).await? {
            Found::Named((None, cwd)) => cwd,
            Found::Named(_) | Found::Elsewhere(..) => None,
        })
    }

    /// For work that starts now. A checkout that the server does not have is sent.
    pub async fn for_run(self, client: &Client, home: &Home) -> Result<Parameters> {
        match self.find(client, home).await? {
            Found::Named(parameters) => Ok(parameters),
            Found::Elsewhere(checkout, remote) => {
                Ok((Some(checkout.send(client, remote.as_ref()).await?), Some(checkout.subfolder)))
            }
        }
    }

    /// For work that starts again and again. A checkout that the server does not have stands for its remote.
    pub async fn for_schedule(self, client: &Client, home: &Home) -> Result<Parameters> {
        match self.find(client, home).await? {
            Found::Named(parameters) => Ok(parameters),
            Found::Elsewhere(checkout, remote) => {
                let remote = remote.context("a schedule needs a remote to fetch from, or a folder of the server's")?;
                let repo = Repo { reference: checkout.branch_at(&remote)?, url: Some(remote.url.into()), sent: None };
                note(&format!("Each run starts from {repo}, so it has only what you have pushed"));
                Ok((Some(repo), Some(checkout.subfolder)))
            }
        }
    }

    async fn find(self, client: &Client, home: &Home) -> Result<Found> {
        let Self { repo: url, reference, cwd, in_place, send, no_remote } = self;
        if url.is_some() {
            return Ok(Found::Named((Some(Repo { url, reference, sent: None }), cwd)));
        }
        let folder = cwd.map_or_else(input::cwd, |cwd| input::folder(cwd.as_ref()))?;
        let (must_send, by_path) = (send || no_remote, Found::Named((None, Some(folder.clone()))));
        if in_place || !must_send && variable("SUBAGENTD_URL").is_none() {
            return Ok(by_path);
        }
        let Some(checkout) = Checkout::containing(folder.as_ref()) else {
            ensure!(!must_send, "only a git checkout can be sent, and {folder} is in none");
            return Ok(by_path);
        };
        // A remote that cannot be used matters only if the checkout is to be sent.
        let remote = if no_remote { Ok(None) } else { checkout.remote() };
        let url = remote.as_ref().ok().and_then(Option::as_ref).map(|remote| remote.url.to_string());
        let before = changed_at_ms(&folder)?;
        let located = client.call::<LocateCheckout>(&CheckoutQuery { cwd: Some(folder.clone()), url }).await?;
        if !must_send && works_in_place(&located, home, before..=changed_at_ms(&folder)?) {
            return Ok(by_path);
        }
        let way_out = "--no-remote sends the checkout without it";
        let mut remote = remote.map_err(|error| anyhow::anyhow!("{error}; {way_out}"))?;
        if let Some(Remote { url, .. }) = &mut remote {
            let usable = located.url.with_context(|| {
                format!("{url} is under no remote that is shared with this token; see [remotes] in the server's config.toml. {way_out}")
            })?;
            *url = Url::parse(&usable).map_err(anyhow::Error::msg)?;
        }
        Ok(Found::Elsewhere(checkout, remote))
    }
}

/// An address says nothing here, since a tunnel or a container is on loopback too. Another server may well have a folder
/// at the same path, so that must be this very folder, which changed at a time in `changed_at_ms`. Even then it is left
/// alone unless `roots` give it to the server, or the server has no remote to work from.
fn works_in_place(located: &Located, home: &Home, changed_at_ms: std::ops::RangeInclusive<i64>) -> bool {
    let Some(folder) = &located.folder else { return false };
    let is_same = changed_at_ms.contains(&folder.changed_at_ms);
    site_of(home).as_ref() == Some(&located.site) || is_same && (folder.is_under_roots || located.url.is_none())
}

/// That of the home's own server, if it has ever had one.
fn site_of(home: &Home) -> Option<String> {
    Config::load(home, Vec::new()).ok()?.cluster.site.or_else(|| read_line(&home.path().join("site")).ok())
}

fn changed_at_ms(folder: &str) -> Result<i64> {
    let about = Path::new(folder).metadata().with_context(|| format!("cannot find {folder}"))?;
    Ok(about.ctime() * 1000 + about.ctime_nsec() / 1_000_000)
}
