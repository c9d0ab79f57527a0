//! The programs that `PATH` and the usual variables lead to, with what they need to run and no more.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::survey::{Surveyor, entries};

/// Where version managers keep their toolchains, and the variable that says so.
const MANAGERS: [(&str, &str); 12] = [
    ("~/.rustup", "RUSTUP_HOME"),
    ("~/.pyenv", "PYENV_ROOT"),
    ("~/.local/share/uv/python", "UV_PYTHON_INSTALL_DIR"),
    ("~/.nvm", "NVM_DIR"),
    ("~/.volta", "VOLTA_HOME"),
    ("~/.local/share/fnm", "FNM_DIR"),
    ("~/.rbenv", "RBENV_ROOT"),
    ("~/.sdkman", "SDKMAN_DIR"),
    ("~/.asdf", "ASDF_DATA_DIR"),
    ("~/.local/share/mise", "MISE_DATA_DIR"),
    ("~/.cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"),
    ("~/.cache/puppeteer", "PUPPETEER_CACHE_DIR"),
];

/// More that holds only programs, libraries or the choice of a version.
const INSTALLED: &str = "
    ~/.cargo/bin ~/.cargo/env ~/.local/lib ~/.local/share/pipx/venvs ~/.local/share/pipx/shared ~/.local/pipx/venvs
    ~/.local/pipx/shared ~/.local/share/pnpm/global ~/.bun/install/global ~/.gem/ruby ~/.local/share/gem/ruby ~/.jdks
    ~/.ghcup ~/.tool-versions ~/.python-version ~/.nvmrc
";

/// Variables that name an installation, or list folders of libraries or certificates.
const LOCATING: &str = "
    JAVA_HOME MAVEN_HOME GOROOT DOTNET_ROOT ANDROID_HOME PYTHONHOME ASDF_DIR SDKROOT GEM_HOME GEM_PATH NODE_PATH
    CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
    GIT_SSL_CAPATH PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE
";

/// The user's own skills, which prompts list for the model to read. They are often symlinks.
const SKILLS: [&str; 2] = ["~/.claude/skills", "~/.pi/agent/skills"];

/// What shows that all of a folder is one installation: Python's, conda's, Homebrew's, Go's, Java's or Maven's.
const MARKERS: [&str; 6] = ["pyvenv.cfg", "conda-meta", "Cellar", "pkg/tool", "lib/jvm.cfg", "bin/m2.conf"];
const PROJECT_MARKERS: [&str; 3] = [".git", "pyproject.toml", "Gemfile"];
/// What is opened of any other installation.
const PARTS: [&str; 8] = ["bin", "sbin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];

/// Opens the toolchains, and returns the variables that name the managers' folders.
pub fn survey(surveyor: &mut Surveyor) -> Vec<(String, String)> {
    let places = surveyor.places.clone();
    let mut variables = Vec::new();
    for (usual, variable) in MANAGERS {
        let Some(folder) = places.paths_in(variable).next().or_else(|| places.locate(usual)) else { continue };
        surveyor.watch(&folder);
        surveyor.open(&folder);
        variables.extend(folder.is_dir().then(|| (variable.to_owned(), folder.to_string_lossy().into_owned())));
    }
    INSTALLED.split_whitespace().filter_map(|name| places.locate(name)).for_each(|path| surveyor.open(&path));
    for path in LOCATING.split_whitespace().flat_map(|variable| places.paths_in(variable)) {
        if !is_project(&path) {
            surveyor.open(&path);
        }
    }
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(|variable| places.paths_in(variable));
    for folder in places.paths_in("PATH").chain(environments.map(|prefix| prefix.join("bin"))) {
        open_programs_in(surveyor, &folder);
    }
    ["CC", "CXX", "AR"].iter().flat_map(|name| places.paths_in(name)).for_each(|path| open_program(surveyor, &path));
    for folder in SKILLS.iter().filter_map(|name| places.locate(name)).chain([places.server_home.join("skills")]) {
        surveyor.watch(&folder);
        surveyor.open(&folder);
        entries(&folder).for_each(|skill| surveyor.open(&skill));
    }
    variables
}

fn open_programs_in(surveyor: &mut Surveyor, folder: &Path) {
    surveyor.watch(folder);
    let real = surveyor.follow(folder);
    if !is_project(&real) {
        open_installation(surveyor, &real);
        surveyor.open(&real);
    }
    let is_open = surveyor.is_open(&real);
    for entry in real.read_dir().into_iter().flatten().flatten() {
        if !is_open || entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            open_program(surveyor, &entry.path());
        }
    }
}

/// Opens what `path` leads to if that is a program, and the installation that it is part of.
pub fn open_program(surveyor: &mut Surveyor, path: &Path) {
    if path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0) {
        let real = surveyor.follow(path);
        if let Some(folder) = real.parent().filter(|_| !surveyor.is_open(&real)) {
            open_installation(surveyor, folder);
            surveyor.open(&real);
        }
    }
}

/// Opens the installation whose programs are in the real `folder`, if it is one.
fn open_installation(surveyor: &mut Surveyor, folder: &Path) {
    if let Some(packages) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return surveyor.open(packages);
    }
    // A version manager, such as pyenv, in a place that no variable names.
    if let Some(root) = folder.parent().filter(|root| folder.ends_with("shims") && root.join("versions").is_dir())
        && !surveyor.places.holds_home(root)
    {
        return surveyor.open(root);
    }
    let is_bin = ["bin", "sbin", "condabin"].iter().any(|name| folder.ends_with(name));
    let prefix = folder.parent().filter(|_| is_bin).unwrap_or(folder);
    // `~/.local/share` holds the data of all the user's programs.
    if surveyor.is_open(prefix) || surveyor.places.holds_home(prefix) || prefix.ends_with(".local") {
        return;
    }
    let is_marked = MARKERS.iter().any(|marker| prefix.join(marker).exists());
    let is_in_project = || prefix.ancestors().take_while(|above| !surveyor.places.holds_home(above)).any(is_project);
    // Homebrew is a checkout itself.
    if is_marked && (!is_project(prefix) || prefix.join("Cellar").exists()) {
        surveyor.open(prefix);
    } else if is_marked || !is_in_project() && (is_bin || prefix.join("lib").is_dir()) {
        parts_of(prefix).for_each(|part| surveyor.open(&part));
    }
}

/// A symlink could lead anywhere.
fn parts_of(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    PARTS.iter().map(|part| prefix.join(part)).filter(|part| !part.is_symlink())
}

fn is_project(folder: &Path) -> bool {
    PROJECT_MARKERS.iter().any(|marker| folder.join(marker).exists())
}
