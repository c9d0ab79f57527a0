//! The variables that commands get.

use std::path::Path;

use super::Variables;
use super::tool_settings::{self, is_listed, without_credentials};

/// Whole names wherever a prefix would let a token through, as `CARGO_*` and `NPM_CONFIG_*` would.
const PASSED: &str = "
    PATH HOME USER LOGNAME LANG LANGUAGE LC_* TZ
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
    GIT_SSL_CAPATH PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE
    CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    SDKROOT DEVELOPER_DIR
    RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS
    GOROOT GOFLAGS GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOTOOLCHAIN
    NODE_PATH NVM_DIR VOLTA_HOME PNPM_HOME BUN_INSTALL
    PYTHONPATH PYTHONHOME VIRTUAL_ENV PYENV_ROOT PYENV_VERSION CONDA_PREFIX PIP_FIND_LINKS
    JAVA_HOME MAVEN_HOME ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT ASDF_DIR ASDF_DATA_DIR
";

/// The user's own folders of settings and caches, in whose place a sandboxed command has others.
const USERS_FOLDERS: &str = "
    TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME CARGO_HOME GOPATH GOCACHE GOMODCACHE COREPACK_HOME DENO_DIR
    NPM_CONFIG_CACHE npm_config_cache PIP_CACHE_DIR UV_CACHE_DIR GRADLE_USER_HOME
";

/// They may hold a password.
const PROXIES: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";

/// Nobody is there to answer. With an editor that changes nothing, git takes a message it has prepared, or stops.
const UNATTENDED: [(&str, &str); 9] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];

/// A user's git settings that would fail a sandboxed `git commit`: signing keys are hidden, a worktree may not write the
/// repository's record of resolved conflicts, and looking after a repository is left to its user.
const GIT_SETTINGS: (&str, &str) = (
    "GIT_CONFIG_PARAMETERS",
    "'commit.gpgSign=false' 'tag.gpgSign=false' 'rerere.enabled=false' 'gc.auto=0' 'maintenance.auto=false'",
);

/// In each list, a later variable overrules an earlier one of the same name.
pub struct Environment {
    pub unconfined: Vec<(String, String)>,
    /// Without the folders of any one run.
    pub confined: Vec<(String, String)>,
}

impl Environment {
    pub fn new(server: &Variables, pass_env: &[String], passes_proxies: bool) -> Self {
        let pass_env = pass_env.join(" ");
        let listed = |lists: &[&str]| -> Vec<_> {
            let passed = server.iter().filter(|(name, _)| lists.iter().any(|list| is_listed(list, name)));
            passed.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let common: Vec<_> = UNATTENDED.into_iter().map(owned).chain(shell(server)).collect();
        let mut confined = [&common[..], &[owned(GIT_SETTINGS)]].concat();
        let usual = listed(&[PASSED, tool_settings::VARIABLES]).into_iter();
        confined.extend(usual.map(|(name, value)| (name, without_credentials(&value))));
        confined.extend(listed(&[if passes_proxies { PROXIES } else { "" }, &pass_env]));
        let unconfined = common.into_iter().chain(listed(&[PASSED, USERS_FOLDERS, PROXIES, &pass_env]));
        Self { unconfined: unconfined.collect(), confined }
    }
}

/// The shell that runs commands. Without the variable, it looks up the user's own each time that it starts.
fn shell(server: &Variables) -> Option<(String, String)> {
    let bash = which::which_in_global("bash", server.get("PATH")).ok()?.next()?;
    Some(("SHELL".to_owned(), bash.to_str()?.to_owned()))
}

/// Java takes its home from the list of users, and has `/tmp` built in.
pub fn for_java(home: &Path, temporary: &Path) -> (String, String) {
    let options = format!("\"-Duser.home={}\" \"-Djava.io.tmpdir={}\"", home.display(), temporary.display());
    ("JAVA_TOOL_OPTIONS".to_owned(), options)
}
