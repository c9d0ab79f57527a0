//! The address of a repository, in the forms that mean the same to git, to a server and to a comparison of prefixes.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 2048;
pub(super) const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

/// It holds no credential, so it may be stored and shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Url {
    text: String,
    scheme: &'static str,
    user: String,
    /// In lower case, with its port if it names one.
    host: String,
    /// In `user@host:path`, a path without a leading slash starts in the user's home.
    path: String,
}

impl Url {
    /// The error never quotes `text`, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes"));
        }
        let (scheme, authority, path) = split(text).ok_or(
            "it must start with https://, http://, ssh://, git:// or file://, or have the form user@host:path",
        )?;
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        if authority.contains('@') && (scheme != "ssh" || !is_name(user, "._-")) {
            return Err("it must not hold a credential; set `token_env` under [remotes] in config.toml".into());
        }
        match scheme {
            "file" if !host.is_empty() => return Err("a file:// URL has three slashes, and no host".into()),
            "file" => {}
            _ if !is_name(host, "._-:[]") => return Err("its host is missing or malformed".into()),
            _ => {}
        }
        if !path.trim_matches('/').is_empty() {
            path.strip_prefix('/').unwrap_or(path).trim_end_matches('/').split('/').try_for_each(check_segment)?;
        }
        Ok(Self { text: text.into(), scheme, user: user.into(), host: host.to_ascii_lowercase(), path: path.into() })
    }

    /// The URL of a remote as the settings of `checkout` have it. There git also takes a path, a host with no user, and a
    /// credential, which is the checkout's own and is left out.
    pub fn of_remote(written: &str, checkout: &Path) -> Result<Self, String> {
        let start = written.split('/').next().unwrap_or_default();
        Self::parse(&match (written.split_once("://"), written.split_once(':')) {
            (Some((scheme, rest)), _) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
                let user = login.split(':').next().filter(|user| scheme == "ssh" && !user.is_empty());
                let path = path.split(['?', '#']).next().unwrap_or_default();
                format!("{scheme}://{}{host}{path}", user.map(|user| format!("{user}@")).unwrap_or_default())
            }
            (None, Some((host, path))) if start.contains(':') => match host.contains('@') {
                true => written.into(),
                false => format!("ssh://{host}/{}", path.trim_start_matches('/')),
            },
            _ => {
                let path = checkout.join(written);
                format!("file://{}", path.canonicalize().unwrap_or(path).to_string_lossy().replace(' ', "%20"))
            }
        })
    }

    /// The same repository under `prefix`, where only one of the two is reached by SSH. A forge serves a repository at the
    /// same path either way.
    pub fn respelled_under(&self, prefix: &Self) -> Option<Self> {
        if (self.scheme == "ssh") == (prefix.scheme == "ssh") || self.host_name() != prefix.host_name() {
            return None;
        }
        let start = prefix.text.strip_suffix(&prefix.path)?;
        let slash = if prefix.starts_at_home() { "" } else { "/" };
        let respelled = Self::parse(&format!("{start}{slash}{}", self.path.trim_start_matches('/')));
        respelled.ok().filter(|url| url.is_under(prefix))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// `ssh` for `user@host:path`.
    pub fn scheme(&self) -> &'static str {
        self.scheme
    }

    /// With its port, if it names one.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The parts of its path, the last without `.git`.
    pub fn segments(&self) -> Vec<&str> {
        let path = self.path.trim_end_matches('/');
        let path = path.strip_suffix(".git").filter(|rest| !rest.ends_with('/')).unwrap_or(path);
        path.split('/').filter(|segment| !segment.is_empty()).collect()
    }

    /// Whether `prefix` is this URL or leads to it, by whole segments.
    pub fn is_under(&self, prefix: &Self) -> bool {
        let (own, wanted) = (self.segments(), prefix.segments());
        let names_a_repository = prefix.path.trim_end_matches('/').ends_with(".git");
        self.origin() == prefix.origin() && if names_a_repository { own == wanted } else { own.starts_with(&wanted) }
    }

    fn origin(&self) -> (&str, &str, &str, bool) {
        (self.scheme, &self.user, &self.host, self.starts_at_home())
    }

    fn starts_at_home(&self) -> bool {
        !self.text.contains("://") && !self.path.starts_with('/')
    }

    fn host_name(&self) -> &str {
        self.host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(&self.host, |(name, _)| name)
    }
}

/// The scheme, the user with the host, and the path.
fn split(text: &str) -> Option<(&'static str, &str, &str)> {
    let Some((scheme, rest)) = text.split_once("://") else {
        let (authority, path) = text.split_once(':')?;
        return (authority.contains('@') && !authority.contains(['/', '['])).then_some(("ssh", authority, path));
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some((SCHEMES.into_iter().find(|known| *known == scheme)?, authority, path))
}

fn is_name(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && !text.trim_start_matches('[').starts_with('-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Whatever a server might resolve or decode could lead out of a prefix. Of the escapes, that leaves only the space.
fn check_segment(segment: &str) -> Result<(), &'static str> {
    let is_plain = |c: char| c.is_alphanumeric() || "._-~+@=,()".contains(c);
    match segment {
        "" | "." | ".." => Err("its path must not hold `.`, `..` or two slashes in a row"),
        _ if segment.starts_with('-') => Err("no part of its path may start with `-`"),
        _ if !segment.replace("%20", "").chars().all(is_plain) => {
            Err("its path may hold only letters, digits, `%20` and ._-~+@=,()")
        }
        _ => Ok(()),
    }
}

impl TryFrom<String> for Url {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl From<Url> for String {
    fn from(url: Url) -> Self {
        url.text
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_under(url: &str, prefix: &str) -> bool {
        Url::parse(url).unwrap().is_under(&Url::parse(prefix).unwrap())
    }

    #[test]
    fn a_prefix_covers_whole_segments_of_one_origin() {
        assert!(is_under("https://Forge.test/acme/app.git", "https://forge.test/acme/"));
        assert!(is_under("https://forge.test/acme/app", "https://forge.test/acme/app.git"));
        assert!(is_under("https://forge.test/acme/app", "https://forge.test"));
        assert!(is_under("git@forge.test:acme/app.git", "git@forge.test:acme"));
        for other in [
            "https://forge.test/acme-private/app",
            "https://forge.test.other.test/acme/app",
            "https://forge.test:8443/acme/app",
            "http://forge.test/acme/app",
        ] {
            assert!(!is_under(other, "https://forge.test/acme"), "{other}");
        }
        assert!(!is_under("https://forge.test/acme/app/inner", "https://forge.test/acme/app.git"));
        assert!(!is_under("git@forge.test:/acme/app", "git@forge.test:acme"));
        assert!(!is_under("root@forge.test:acme/app", "git@forge.test:acme"));
    }

    #[test]
    fn what_is_no_plain_address_is_refused_without_being_quoted() {
        for text in [
            "",
            "/srv/hunter2",
            "--upload-pack=hunter2",
            "ext::hunter2",
            "ftp://forge.test/hunter2",
            "https://ann:hunter2@forge.test/app",
            "https://hunter2@forge.test/app",
            "ssh://ann:hunter2@forge.test/app",
            "ssh://-hunter2/app",
            "git@forge.test:-hunter2",
            "https://forge.test/acme/../hunter2",
            "https://forge.test/acme/%2e%2e/hunter2",
            "https://forge.test/acme/..;/hunter2",
            "https://forge.test/app?token=hunter2",
            "https://forge.test/app\nhunter2",
            "file://hunter2/app",
        ] {
            assert!(Url::parse(text).is_err_and(|fault| !fault.contains("hunter2")), "{text}");
        }
    }

    #[test]
    fn the_remote_of_a_checkout_loses_its_credential() {
        for (written, url) in [
            ("https://ann:hunter2@forge.test/acme/app.git?token=hunter2", "https://forge.test/acme/app.git"),
            ("https://hunter@2@forge.test:8443/app", "https://forge.test:8443/app"),
            ("ssh://git:hunter2@forge.test/app", "ssh://git@forge.test/app"),
            ("git@forge.test:acme/app.git", "git@forge.test:acme/app.git"),
            ("work:acme/app", "ssh://work/acme/app"),
            ("/no/such/a b", "file:///no/such/a%20b"),
        ] {
            assert_eq!(Url::of_remote(written, Path::new("/")).unwrap().as_str(), url);
        }
    }

    #[test]
    fn a_url_is_respelled_between_ssh_and_http_only_within_a_prefix() {
        let respelled = |url, prefix| Url::parse(url).unwrap().respelled_under(&Url::parse(prefix).unwrap());
        for (url, prefix, expected) in [
            ("git@forge.test:acme/app.git", "https://forge.test/acme/", Some("https://forge.test/acme/app.git")),
            ("ssh://git@forge.test:22/acme/app", "http://forge.test:3000", Some("http://forge.test:3000/acme/app")),
            ("https://forge.test/acme/app", "git@forge.test:acme", Some("git@forge.test:acme/app")),
            ("git@forge.test:other/app", "https://forge.test/acme", None),
            ("git@other.test:acme/app", "https://forge.test/acme", None),
            ("http://forge.test:81/acme/app", "https://forge.test/acme", None),
        ] {
            assert_eq!(respelled(url, prefix).as_ref().map(Url::as_str), expected, "{url}");
        }
    }

    proptest! {
        #[test]
        fn nothing_under_a_prefix_can_climb_out_of_it(rest in r"([a./\\?#@:;-]|%2e|%2f|%20){0,8}") {
            let prefix = Url::parse("https://forge.test/acme").unwrap();
            if let Ok(url) = Url::parse(&format!("{prefix}{rest}")) && url.is_under(&prefix) {
                prop_assert!(rest.is_empty() || rest.starts_with('/'));
                prop_assert!(rest.split('/').all(|part| part != ".." && !part.contains("%2e") && !part.contains('\\')));
            }
        }
    }
}
