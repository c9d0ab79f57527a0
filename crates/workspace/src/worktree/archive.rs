//! Keeping a worktree that started from a URL in the database, from which any node can make it again.
//!
//! Each change adds a parcel to the archive of its clone: the objects that are new since the commit that was fetched, and
//! how the worktree stands now. A disk holds only a copy, which is current if it wrote or read the latest parcel.

use std::collections::{BTreeSet, HashSet};
use std::io;

use api::RunId;
use futures_util::future::BoxFuture;
use journal::{Cloned, Digest, Origin, Snapshot};
use serde::{Deserialize, Serialize};

use super::git::Git;
use super::record::{Locked, Record};
use super::{Plan, Result, Worktree, disk};
use crate::process::Lease;
use crate::remote::Remote;

/// What a worktree needs from the server when it started from a URL. Its parcels are opaque there.
pub trait Archive: Send + Sync {
    fn connect<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, api::Result<Remote>>;

    /// The pack that a client has sent, which is from then on kept for `clone` too.
    fn uploaded<'a>(&'a self, clone: RunId, origin: &'a Origin) -> BoxFuture<'a, api::Result<Vec<u8>>>;

    /// Those of a clone's parcels, oldest first.
    fn labels(&self, clone: RunId) -> BoxFuture<'_, api::Result<Vec<Vec<u8>>>>;

    fn content(&self, clone: RunId, parcel: i64) -> BoxFuture<'_, api::Result<Vec<u8>>>;

    /// It fails for one who no longer holds the run, and past [`Self::max_bytes`].
    fn add(&self, parcel: Parcel) -> BoxFuture<'_, api::Result<()>>;

    /// For the contents of all of a clone's parcels.
    fn max_bytes(&self) -> u64;
}

pub struct Parcel {
    pub clone: RunId,
    pub id: i64,
    pub label: Vec<u8>,
    /// The checkpoints' objects, and then perhaps a pack of git's.
    pub content: Vec<u8>,
}

/// This is stored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Label {
    pub id: i64,
    /// The copy of the clone that wrote it.
    pub copy: u64,
    pub worktree: RunId,
    pub standing: Standing,
    pub trees: Vec<Digest>,
    pub objects: Vec<Digest>,
    /// The git objects that are whole with this parcel and those before it.
    pub tips: BTreeSet<String>,
    pub has_pack: bool,
}

impl Label {
    /// Whether the copy of the clone, and the worktree with this record, are at least as new as the parcel.
    pub fn is_on_disk(&self, copy: u64, record: &Record) -> bool {
        self.copy == copy || record.parcel == Some(self.id)
    }
}

/// How a worktree stands. This is stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Standing {
    /// Its folder, unless all of that is saved.
    pub files: Option<Snapshot>,
    /// Of the branch in the run's own repository.
    pub tip: Option<String>,
    /// These three are as in its record.
    pub saved: Option<String>,
    pub published: Option<String>,
    pub ignored: Option<String>,
}

pub(super) async fn labels(git: &Git, clone: RunId) -> Result<Vec<Label>> {
    let stored = git.archive()?.labels(clone).await.map_err(|error| error.detail)?;
    let unreadable = |error| format!("this version cannot read the stored files: {error}");
    stored.iter().map(|label| serde_json::from_slice(label).map_err(unreadable)).collect()
}

/// What a parcel says of the folder.
pub(super) enum Files {
    AsBefore,
    Checkpointed(Snapshot),
    Saved,
}

/// The right to take a checkpoint of a worktree and to store it. Of two that overlapped, the older might be stored last.
pub(crate) struct ArchiveTurn<'a> {
    worktree: &'a Worktree,
    lock: Locked,
}

impl Worktree {
    pub(crate) async fn turn_to_archive(&self) -> Result<ArchiveTurn<'_>> {
        Ok(ArchiveTurn { worktree: self, lock: self.plan.lock(&self.git).await? })
    }

    /// Stores what a fork starts with, so that it outlasts the run which it copies.
    pub(super) async fn archive_start(&self, lock: &Locked) -> Result<()> {
        let Self { git, plan, .. } = self;
        let files = plan.start_files.map(|tree| Snapshot { tree, head: plan.start.clone() });
        plan.archive(git, lock, plan.start_files.as_slice(), files.map_or(Files::Saved, Files::Checkpointed)).await
    }
}

impl ArchiveTurn<'_> {
    /// For a run that has left its repository without a head.
    pub fn base(&self) -> String {
        self.worktree.plan.base_sha.clone()
    }

    /// Stores `trees`, and with a `snapshot` that the folder now stands so.
    pub async fn store(self, trees: &[Digest], snapshot: Option<Snapshot>) -> Result<()> {
        let (Worktree { git, plan, .. }, files) =
            (self.worktree, snapshot.map_or(Files::AsBefore, Files::Checkpointed));
        Box::pin(plan.archive(git, &self.lock, trees, files)).await
    }
}

impl Plan {
    /// Adds a parcel, unless the archive has all of this already or the worktree has none.
    pub(super) async fn archive(&self, git: &Git, lock: &Locked, trees: &[Digest], files: Files) -> Result<()> {
        let Some(cloned) = &self.remote else { return Ok(()) };
        // After an outage the database is back before the node's lease is. Git only reads here, so it needs none.
        let git = &git.leased(Lease::forever());
        let (copy, labels) = (self.lock_clone(git, cloned).await?.notes.copy, labels(git, cloned.id).await?);
        let last = labels.iter().rfind(|label| label.worktree == self.run);
        if last.is_some_and(|label| !label.is_on_disk(copy, &lock.record)) {
            return Err("another node has changed them meanwhile; the nodes of a site must share `worktrees/`".into());
        }
        let before = last.map(|label| label.standing.clone()).unwrap_or_default();
        let tip = match &files {
            Files::AsBefore => None,
            _ => self.repository(git).resolve([&self.branch_ref()]).await.ok(),
        };
        let standing = Standing {
            files: match files {
                Files::AsBefore => before.files.clone(),
                Files::Checkpointed(snapshot) => Some(snapshot),
                Files::Saved => None,
            },
            tip: tip.map_or(before.tip.clone(), |[tip]| tip),
            saved: lock.record.saved.clone(),
            published: lock.record.published.clone(),
            ignored: lock.record.ignored.clone(),
        };

        let mut known: HashSet<_> = labels.iter().flat_map(|label| &label.objects).copied().collect();
        let trees: Vec<_> =
            trees.iter().copied().filter(|tree| !labels.iter().any(|it| it.trees.contains(tree))).collect();
        let is_current = |label: &Label| label.copy == copy && label.tips.contains(&self.base_sha);
        if trees.is_empty() && standing == before && last.is_some_and(is_current) {
            return Ok(());
        }
        if !trees.is_empty() {
            known.extend(self.fetched_digests(git, cloned).await?);
        }
        let (store, roots, max_bytes) = (git.checkpoints.clone(), trees.clone(), git.archive()?.max_bytes());
        let export = move || store.export(&roots, known, max_bytes).map_err(|error| not_exported(&error, max_bytes));
        let export = disk::blocking(export).await?;

        let Standing { files, tip, saved, published, ignored } = &standing;
        let tips = [tip, saved, published, ignored].into_iter().flatten().chain(files.as_ref().map(|it| &it.head));
        let tips: BTreeSet<_> = tips.chain([&self.base_sha]).cloned().collect();
        let pack = self.pack(git, cloned, &tips, last).await?;
        let (id, has_pack) = (rand::random(), !pack.is_empty());
        let label = Label { id, copy, worktree: self.run, standing, trees, objects: export.ids, tips, has_pack };
        let label = serde_json::to_vec(&label).map_err(|error| error.to_string())?;
        let parcel = Parcel { clone: cloned.id, id, label, content: [export.bytes, pack].concat() };
        git.archive()?.add(parcel).await.map_err(|error| error.detail)
    }

    /// What `tips` need that neither the remote nor an earlier parcel has.
    async fn pack(&self, git: &Git, cloned: &Cloned, tips: &BTreeSet<String>, last: Option<&Label>) -> Result<Vec<u8>> {
        let known: BTreeSet<_> = last.into_iter().flat_map(|label| &label.tips).chain([&cloned.commit]).collect();
        let wanted: String = tips.iter().filter(|id| !known.contains(id)).map(|id| format!("{id}\n")).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        // The run may have pruned a commit that it has since rewritten, and git dies on one that it cannot find.
        let (repo, known) = (self.repository(git), known.iter().map(|id| format!("{id}\n")).collect::<String>());
        let found = repo.git("cat-file", ["--batch-check=%(objectname)"]).input(known.as_bytes()).text().await?;
        let input = found.lines().filter(|id| !id.contains(' ')).fold(wanted, |input, id| input + &format!("^{id}\n"));
        let call = repo.git("pack-objects", ["--quiet", "--revs", "--stdout", "--non-empty"]);
        Ok(call.input(input.as_bytes()).run().await?.stdout)
    }
}

fn not_exported(error: &io::Error, max_bytes: u64) -> String {
    match error.kind() {
        io::ErrorKind::FileTooLarge => over_limit(max_bytes),
        _ => error.to_string(),
    }
}

/// Why a parcel is refused.
pub fn over_limit(max_bytes: u64) -> String {
    let mib = max_bytes >> 20;
    format!("its changes take over {mib} MiB; have git ignore what it generates, or raise `checkpoints.max_stored_mib`")
}
