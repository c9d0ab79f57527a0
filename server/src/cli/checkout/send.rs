//! Sending what a checkout has beyond its remote.

use anyhow::{Result, ensure};
use api::operations::CreateUpload;
use api::{MAX_PACK_BYTES, MAX_UPLOAD_BYTES, NewUpload, Repo, Sent};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::git::{Git, succeeded};
use super::{Checkout, Remote};
use crate::cli::client::Client;
use crate::cli::human::counted;
use crate::cli::terminal::note;

const SHA1_DIGITS: usize = 40;

impl Checkout {
    /// Uploads the work that `remote` lacks, which without one is all of the history. Returns the `repo` of a spawn.
    pub async fn send(&self, client: &Client, remote: Option<&Remote>) -> Result<Repo> {
        let head = self.head()?;
        ensure!(head.len() == SHA1_DIGITS, "a repository with SHA-256 ids cannot be sent");
        let snapshot = self.snapshot()?;
        let uncommitted = match snapshot.tree == self.git.tree_of(&head)? {
            true => None,
            false => Some(snapshot.git.anonymous().commit(&snapshot.tree, &[&head], "The user's uncommitted work")?),
        };
        let (unpushed, pushed) = self.divide_history(&head, remote)?;
        ensure!(
            !pushed.is_empty() || self.git.text(&["rev-parse", "--is-shallow-repository"])? == "false",
            "all of the history must be sent, and this clone is shallow; run `git fetch --unshallow`"
        );
        let mut sent = Sent { head, branch: self.branch()?, uncommitted, uploads: Vec::new() };

        let commits =
            (unpushed > 0).then(|| counted(unpushed, if pushed.is_empty() { "commit" } else { "unpushed commit" }));
        let work: Vec<_> =
            commits.into_iter().chain(sent.uncommitted.as_ref().map(|_| "uncommitted work".into())).collect();
        if !work.is_empty() {
            let pack = pack(&snapshot.git, sent.start(), &pushed)?;
            note(&format!("Sending {} to {}", work.join(" and "), client.origin()));
            for part in pack.chunks(MAX_UPLOAD_BYTES) {
                let upload = NewUpload { data: BASE64_STANDARD.encode(part) };
                sent.uploads.push(client.call::<CreateUpload>(&upload).await?.id);
            }
        }
        let url = remote.map(|remote| remote.url.to_string());
        Ok(Repo { url, reference: pushed.into_iter().next(), sent: Some(sent.into()) })
    }

    /// How many commits up to `head` the remote lacks, and the latest ones that it has, as of the last fetch.
    fn divide_history(&self, head: &str, remote: Option<&Remote>) -> Result<(u64, Vec<String>)> {
        let known = remote.map(|remote| format!("--remotes={}", remote.name));
        let args = ["rev-list", "--boundary", head, "--not"].into_iter().chain(known.as_deref()).chain(["--"]);
        let listed = self.git.text(&args.collect::<Vec<_>>())?;
        let pushed: Vec<_> = listed.lines().filter_map(|line| line.strip_prefix('-')).map(String::from).collect();
        Ok(match listed.lines().count() - pushed.len() {
            0 => (0, vec![head.into()]),
            unpushed => (unpushed as u64, pushed),
        })
    }
}

fn pack(git: &Git, start: &str, pushed: &[String]) -> Result<Vec<u8>> {
    let revisions: String = pushed.iter().map(|id| format!("^{id}\n")).chain([format!("{start}\n")]).collect();
    let args = ["pack-objects", "--quiet", "--revs", "--stdout"];
    let output = git.attempt(&args, revisions.as_bytes(), MAX_PACK_BYTES as u64)?;
    ensure!(
        output.stdout.len() <= MAX_PACK_BYTES,
        "the work that is not on a remote takes over {} MiB; push your commits, or have git ignore large files",
        MAX_PACK_BYTES >> 20
    );
    succeeded(args[0].as_ref(), output)
}
