//! The run's own repository: making it, mending it, and bringing it up to date with the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::git::{Git, named};
use super::objects::hex;
use super::record::Locked;
use super::refs::{self, Refs};
use super::settings::{self, Settings};
use super::{Plan, Result, disk};

/// What was last copied from the user's repository, by which the run's own additions are told apart.
#[derive(Default, Serialize, Deserialize)]
struct Copied {
    refs: Refs,
    settings: Settings,
    /// The hash of each file.
    files: BTreeMap<PathBuf, String>,
}

impl Plan {
    /// Makes what is missing of the repository, since the run can damage it. Returns whether that calls for a refresh.
    pub(super) async fn mend_repository(&self, git: &Git) -> Result<bool> {
        let (plan, policy) = (self.clone(), self.repository(git).policy);
        disk::blocking(move || {
            let (git_dir, objects) = (plan.git_dir(), plan.shared().join("objects"));
            let is_new = ["config", "refs", "objects"].iter().any(|name| !git_dir.join(name).exists());
            [git_dir.join("refs"), git_dir.join("objects"), objects.clone()]
                .iter()
                .try_for_each(|it| disk::make_folder(it))?;
            disk::ensure(&policy, &git_dir.join("objects/info/alternates"), format!("{}\n", objects.display()))?;
            disk::remove_one(&git_dir.join("commondir")).map_err(disk::cannot("mend", &git_dir))?;
            let head = disk::read_text(&policy, &git_dir.join("HEAD")).unwrap_or_default();
            if !head.starts_with("ref: refs/") && head.trim().len() != plan.base_sha.len() {
                disk::ensure(&policy, &git_dir.join("HEAD"), format!("ref: {}\n", plan.branch_ref()))?;
            }
            if is_new {
                disk::remove_one(&plan.copied_path()).map_err(disk::cannot("mend", &git_dir))?;
                disk::ensure(&policy, &git_dir.join("config"), settings::initial(&plan.base_sha))?;
            }
            Ok(!plan.copied_path().exists())
        })
        .await
    }

    /// Copies in the user's objects, refs, settings and hooks. None of the run's commands may be running.
    pub(super) async fn refresh(&self, git: &Git) -> Result<()> {
        let (user, own) = (self.users_checkout(git), self.repository(git));
        let old = self.copied();
        self.remove_stale_locks(git).await?;
        // The refs are read first, so that the objects which are shared next include theirs.
        let (mut refs, settings) = tokio::try_join!(refs::list(&user), settings::of_checkout(&user, &self.checkout))?;
        refs.remove(&self.branch_ref());
        self.share_objects(git).await?;
        if settings != old.settings {
            settings::replace(&own, &self.git_dir().join("config"), &old.settings, &settings).await?;
        }
        let files = self.copy_files(git, old.files).await?;
        refs::mirror(&own, &old.refs, &refs).await?;
        disk::store(self.copied_path(), &Copied { refs, settings, files }).await
    }

    /// A file that the user has not changed is left as it is, with anything that the run has added.
    async fn copy_files(&self, git: &Git, old: BTreeMap<PathBuf, String>) -> Result<BTreeMap<PathBuf, String>> {
        let (common_dir, git_dir, sources) = (self.common_dir.clone(), self.git_dir(), self.source_stores(git));
        let sources: Vec<_> = sources.collect();
        let (user, own) = (self.users_repository(git).reading(sources.clone()).policy, self.repository(git).policy);
        disk::blocking(move || {
            let hooks = user.read_dir(&common_dir.join("hooks")).into_iter().flatten();
            let hooks = hooks.map(|hook| PathBuf::from("hooks").join(hook.name));
            let hooks = hooks.filter(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
            let mut files = BTreeMap::new();
            for name in hooks.chain(["info/attributes", "info/exclude"].map(PathBuf::from)) {
                let (from, to) = (common_dir.join(&name), git_dir.join(&name));
                let Some(hash) = disk::read(&user, &from).map(|content| hex(&Sha256::digest(content))) else {
                    continue;
                };
                if old.get(&name) != Some(&hash) {
                    user.open_read(&from).and_then(|file| disk::copy(file, &to)).map_err(disk::cannot("write", &to))?;
                }
                files.insert(name, hash);
            }
            for gone in old.keys().filter(|name| !files.contains_key(*name)) {
                disk::remove_one(&git_dir.join(gone)).ok();
            }

            // A history that was cut off in any of these repositories is cut off here.
            let lists =
                sources.iter().chain([&common_dir]).map(|folder| disk::read_text(&user, &folder.join("shallow")));
            let lists: Vec<_> = lists.chain([disk::read_text(&own, &git_dir.join("shallow"))]).flatten().collect();
            let ends: BTreeSet<_> = lists.iter().flat_map(|list| list.split_inclusive('\n')).collect();
            if !ends.is_empty() {
                disk::ensure(&own, &git_dir.join("shallow"), ends.into_iter().collect::<String>())?;
            }
            Ok(files)
        })
        .await
    }

    /// The tips of the user's refs, as they were last copied in.
    pub(super) fn copied_tips(&self) -> Vec<String> {
        refs::tips(&self.copied().refs).map(str::to_owned).collect()
    }

    /// Says which stashes and branches hold commits that are neither the user's nor in `tip`, if any do.
    pub(super) async fn work_left_aside(&self, git: &Git, tip: &str) -> Result<Option<String>> {
        let args = ["--format=%(objectname) %(refname:short)", "--no-merged", tip, "refs/heads", "refs/stash"];
        let (listed, users) = (self.repository(git).git("for-each-ref", args).text().await?, self.copied_tips());
        // Those under `subagentd/` are its children's, which are in the user's repository too.
        let is_own = |(id, name): &(&str, &str)| !users.iter().any(|it| it == id) && !name.starts_with("subagentd/");
        let names = named(listed.lines().filter_map(|line| line.split_once(' ')).filter(is_own).map(|(_, name)| name));
        let repository = self.git_dir();
        Ok((!names.is_empty()).then(|| {
            let repository = repository.display();
            format!("it has left work in {names}, which no diff or merge takes; fetch that from {repository}")
        }))
    }

    /// Links the objects and keeps the checkpoint that the folder is to be made from, for a run that must wait its turn.
    /// Until then, a `git gc` of the user's or a purge of the run that it copies could take them away.
    pub async fn reserve(&self, git: &Git) -> Result<()> {
        let lock = Locked::take(&self.path).await?;
        if lock.record.plan.is_some() || self.remote.is_some() {
            return Ok(());
        }
        self.require_users_repository()?;
        self.share_objects(git).await?;
        let (store, run, tree) = (git.checkpoints.clone(), self.run, self.start_files);
        disk::blocking(move || tree.map_or(Ok(()), |tree| store.keep(run, tree)).map_err(|it| it.to_string())).await
    }

    /// Drops the links to shared objects, which hold on to the packs that the user's `git gc` replaces. Those that the
    /// run's commits need and the user's refs no longer reach are copied first, with those of `also`.
    pub(super) async fn unshare(&self, git: &Git, also: &[&str]) -> Result<()> {
        if disk::entries(&self.shared().join("objects")).next().is_none() || self.require_users_repository().is_err() {
            return Ok(());
        }
        let (own, mut lasting) = (self.repository(git), refs::list(&self.users_repository(git)).await?);
        lasting.retain(|name, _| !name.starts_with("refs/heads/subagentd/"));
        self.share_objects(git).await?;
        refs::mirror(&own, &self.copied().refs, &Refs::new()).await?;
        let wanted = [self.base_sha.as_str(), &self.start].into_iter().chain(also.iter().copied());
        let input: String =
            wanted.map(|id| format!("{id}\n")).chain(refs::tips(&lasting).map(|id| format!("^{id}\n"))).collect();
        disk::make_folder(&self.git_dir().join("objects/pack"))?;
        let args = ["--quiet", "--revs", "--all", "--reflog", "--non-empty", "objects/pack/pack"];
        own.git("pack-objects", args).input(input.as_bytes()).run().await?;
        disk::remove([self.copied_path(), self.shared().join("objects")]).await?;
        disk::make_folder(&self.shared().join("objects"))?;
        disk::remove([self.shared().join("lfs")]).await
    }

    fn copied(&self) -> Copied {
        disk::load(&self.copied_path()).unwrap_or_default()
    }

    fn copied_path(&self) -> PathBuf {
        self.annex().join("copied")
    }
}
