//! The user that Postgres runs as when the server is root, which Postgres refuses to be.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// In order of preference: the fewer other programs share the account, the better.
const NAMES: [&str; 3] = ["subagentd", "postgres", "nobody"];

#[derive(Clone, Copy)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
}

/// The owner of `data`, or else an unprivileged user. `None` when this process is not root.
pub async fn choose(data: &Path) -> Result<Option<Account>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    if let Some(data) = data.metadata().ok().filter(|data| data.uid() != 0) {
        return Ok(Some(Account { uid: data.uid(), gid: data.gid() }));
    }
    for name in NAMES {
        if let Some(uid) = id("-u", name).await.filter(|&uid| uid != 0)
            && let Some(gid) = id("-g", name).await
        {
            return Ok(Some(Account { uid, gid }));
        }
    }
    bail!("Postgres will not run as root: add a user for it (`useradd --system subagentd`), or set DATABASE_URL")
}

/// `id` knows every source of users, not only /etc/passwd.
async fn id(flag: &str, name: &str) -> Option<u32> {
    let output = tokio::process::Command::new("/usr/bin/id").args([flag, name]).output().await.ok()?;
    str::from_utf8(&output.stdout).ok()?.trim().parse().ok()
}

impl Account {
    /// Hands over what root has made or copied. A folder goes last, so the account cannot swap paths under the walk.
    pub fn take(self, path: &Path) -> Result<()> {
        let entry = path.symlink_metadata()?;
        if entry.uid() == self.uid {
            return Ok(());
        }
        if entry.is_dir() && entry.uid() == 0 {
            path.read_dir()?.try_for_each(|child| self.take(&child?.path()))?;
        }
        lchown(path, Some(self.uid), Some(self.gid)).with_context(|| format!("cannot chown {}", path.display()))
    }
}
