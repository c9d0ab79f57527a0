//! The earlier merges of one run, so that the next takes only what is new.
//!
//! The file has a line for each: the run's tip, and then the commit that the merge made, if it made one.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::Snapshot;

pub struct Memo {
    file: PathBuf,
    merges: Vec<Earlier>,
}

struct Earlier {
    tip: String,
    commit: Option<String>,
}

impl Memo {
    pub fn read(file: PathBuf, now: &Snapshot) -> Result<Self> {
        let mut merges = Vec::new();
        for line in fs::read_to_string(&file).unwrap_or_default().lines() {
            let (tip, commit) = line.split_once(' ').map_or((line, None), |(tip, commit)| (tip, Some(commit.into())));
            let Some(tip) = now.git.resolve(&format!("{tip}^{{commit}}"))? else { break };
            merges.push(Earlier { tip, commit });
        }
        Ok(Self { file, merges })
    }

    pub fn tips(&self) -> impl Iterator<Item = &str> {
        self.merges.iter().map(|merge| merge.tip.as_str())
    }

    /// Forgets the first merge that the user has undone, and all after it. A merge stands while the head contains its
    /// commit, or else while making it again would change no file but those edited since and those that it `spares`.
    pub fn forget_undone(&mut self, now: &Snapshot, start: &str, spares: &BTreeSet<PathBuf>) -> Result<()> {
        let (mut base, mut standing) = (start, 0);
        for Earlier { tip, commit } in &self.merges {
            if !commit.as_ref().map_or(Ok(false), |commit| now.git.contains("HEAD", commit))? {
                let again = now.git.apply(base, tip, &now.tree)?;
                let changed = now.git.changed(&now.tree, &again.tree)?;
                if changed.difference(spares).any(|file| !again.conflicts.contains(file)) {
                    break;
                }
            }
            (base, standing) = (tip.as_str(), standing + 1);
        }
        self.merges.truncate(standing);
        Ok(())
    }

    pub fn note(mut self, tip: &str, commit: Option<&str>) -> Result<()> {
        if self.tips().last() != Some(tip) {
            self.merges.push(Earlier { tip: tip.into(), commit: commit.map(String::from) });
        }
        let line = |Earlier { tip, commit }: &Earlier| match commit {
            Some(commit) => format!("{tip} {commit}\n"),
            None => format!("{tip}\n"),
        };
        fs::create_dir_all(self.file.parent().unwrap_or(&self.file))?;
        Ok(fs::write(&self.file, self.merges.iter().map(line).collect::<String>())?)
    }
}
