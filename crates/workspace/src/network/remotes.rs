//! A repository's remotes. They are read from its settings file, since starting git would slow each spawn.

use std::io::Read;
use std::path::{Path, PathBuf};

use journal::hosts::{Endpoint, Host, HostPattern};

use super::zone::may_be_public;
use crate::repository::{MADE_BY_A_RUN, Repository, open_plainly};

const MAX_REMOTES: usize = 16;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Remotes {
    /// As far as they may be public.
    pub hosts: Vec<HostPattern>,
    /// The real git folders of those on this machine.
    pub folders: Vec<PathBuf>,
}

/// None, if a run has chosen them. It blocks.
pub fn remotes_of(repository: &Repository) -> Remotes {
    let config = read(&repository.common_dir().join("config")).unwrap_or_default();
    let urls: Vec<_> = if config.contains(MADE_BY_A_RUN) { Vec::new() } else { urls_in(&config).collect() };
    let folders = urls.iter().filter_map(|url| git_folder_at(repository.root(), url));
    Remotes { hosts: hosts_of(urls.iter().copied()), folders: folders.take(MAX_REMOTES).collect() }
}

fn git_folder_at(checkout: &Path, url: &str) -> Option<PathBuf> {
    let path = checkout.join(url.strip_prefix("file://").or((!url.contains(':')).then_some(url))?);
    let found =
        [path.join(".git"), path].into_iter().find(|it| it.join("HEAD").is_file() && it.join("objects").is_dir());
    found?.canonicalize().ok().filter(|real| real.to_str().is_some())
}

/// A sandbox has no key for SSH, so such a remote opens HTTPS on its host, which serves public repositories too.
pub fn host_of_remote(url: &str) -> Option<HostPattern> {
    let authority = match url.split_once("://") {
        Some(("http" | "https", _)) => return HostPattern::of_url(url).filter(|it| may_be_public(&it.host)),
        Some(("ssh" | "git", rest)) => rest.split(['/', ':']).next()?,
        Some(_) => return None,
        None => url.split_once(':')?.0,
    };
    let host = Host::parse(authority.rsplit('@').next()?).filter(may_be_public)?;
    Some(Endpoint { host, port: 443 }.into())
}

fn hosts_of<'a>(urls: impl Iterator<Item = &'a str>) -> Vec<HostPattern> {
    let mut hosts = Vec::new();
    for host in urls.filter_map(host_of_remote) {
        if hosts.len() < MAX_REMOTES && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts
}

fn urls_in(config: &str) -> impl Iterator<Item = &str> {
    let mut is_remote = false;
    config.lines().map(str::trim).filter_map(move |line| {
        if let Some(section) = line.strip_prefix('[') {
            is_remote = section.split([' ', '.']).next().is_some_and(|name| name.eq_ignore_ascii_case("remote"));
        }
        let (key, value) = line.split_once('=')?;
        (is_remote && key.trim_end().eq_ignore_ascii_case("url")).then(|| value.trim_start().trim_matches('"'))
    })
}

fn read(path: &Path) -> Option<String> {
    let (file, mut bytes) = (open_plainly(path)?, Vec::new());
    file.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_hosts_of_remotes_count() {
        let config = r#"
            [remote "a"]
                url = https://me:pw@A.example/x.git
                url = git@a.example:x.git
                # url = https://commented.example
            [Remote "b"]
                URL="http://b.example:3000/x#y"
                url = ssh://git@c.example:2222/x
                url = ../sibling.example/a:b
                url = file:///srv/x
                url = https://10.0.0.5/x
                url = http://localhost:3000/x
                url = work-alias:x
            [lfs]
                url = https://other.example/x
        "#;
        let hosts: Vec<_> = hosts_of(urls_in(config)).iter().map(HostPattern::to_string).collect();
        assert_eq!(hosts, ["a.example:443", "b.example:3000", "c.example:443"]);
    }
}
