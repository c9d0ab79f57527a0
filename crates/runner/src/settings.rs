//! What is known of a runner's program: a preset, the operator's `[runners.NAME]`, or the one laid over the other.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, PathBuf};

use journal::hosts::HostPattern;
use journal::tool::Tool;
use serde::Deserialize;
use toml::{Table, Value};

const PRESETS: &str = include_str!("../data/runners.toml");
const PROTOCOLS: [&str; 3] = ["anthropic", "openai-chat", "openai-responses"];

/// By their paths in the program's home.
pub type Files = BTreeMap<PathBuf, String>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub files: Files,
    /// For a program that learns of the server's tools from its settings, and not from the protocol.
    #[serde(default)]
    pub mcp_files: Files,
    #[serde(default)]
    pub gateway: ThroughGateway,
    /// Other programs that must be on the `PATH`.
    #[serde(default)]
    pub needs: Vec<String>,
    /// The command that installs it.
    pub install: Option<String>,
    #[serde(default = "usual_memory_mib")]
    pub memory_mib: u32,
    /// The tools that it never uses without asking. `None` when that is not known.
    pub asks: Option<Vec<Tool>>,
    /// When its model fails, it ends its turn as if all were well.
    #[serde(default)]
    pub hides_failures: bool,
    /// More that its sandbox may read.
    #[serde(default)]
    pub readable: Vec<PathBuf>,
    #[serde(default)]
    pub own_sign_in: bool,
    /// Members may use its own sign-in too.
    #[serde(default)]
    pub shared: bool,
    #[serde(default)]
    pub sign_in_files: Vec<PathBuf>,
    /// Variables that hold its keys. They are secrets of the runs that use its own sign-in, and no other run has them.
    #[serde(default)]
    pub sign_in_env: BTreeMap<String, String>,
    #[serde(default)]
    pub sign_in_hosts: Vec<HostPattern>,
}

/// How the program is pointed at the gateway.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThroughGateway {
    /// The `api` of each kind of provider that it can call, with its own word for that.
    pub protocols: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub files: Files,
}

fn usual_memory_mib() -> u32 {
    300
}

pub fn presets() -> BTreeMap<String, Settings> {
    toml::from_str(PRESETS).expect("a test reads the presets")
}

/// The presets, with the operator's `[runners]` laid over them.
pub fn with_presets(mut configured: Table) -> Table {
    let mut all: Table = PRESETS.parse().expect("a test reads the presets");
    for (name, runner) in &mut configured {
        // To define a program that cannot use the gateway is to choose its own sign-in.
        if let Some(runner) = runner.as_table_mut().filter(|it| !all.contains_key(name) && !it.contains_key("gateway"))
        {
            runner.entry("own_sign_in").or_insert(true.into());
        }
    }
    lay_over(&mut all, configured);
    all
}

fn lay_over(below: &mut Table, above: Table) {
    for (key, value) in above {
        match (below.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => lay_over(below, above),
            (_, value) => drop(below.insert(key, value)),
        }
    }
}

impl Settings {
    /// The key that makes no sense, and why.
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        let require = |holds: bool, key, problem: &str| if holds { Ok(()) } else { Err((key, problem.to_owned())) };
        let is_placed = !self.command.contains('/') || self.command.starts_with('/');
        require(!self.command.is_empty() && is_placed, "command", "it must be a program's name, or an absolute path")?;
        require(self.memory_mib > 0, "memory_mib", "it must be a number above 0")?;
        require(self.readable.iter().all(|path| path.is_absolute()), "readable", "each must be an absolute path")?;
        require(
            self.sign_in_files.iter().all(|path| path.starts_with("~")),
            "sign_in_files",
            "each must start with ~/",
        )?;
        let is_below = |path: &PathBuf| {
            path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)))
        };
        for (key, files) in [("files", &self.files), ("mcp_files", &self.mcp_files), ("gateway", &self.gateway.files)] {
            require(files.keys().all(is_below), key, "a file is named by its path within the program's home")?;
        }
        let are_known = self.gateway.protocols.keys().all(|protocol| PROTOCOLS.contains(&protocol.as_str()));
        require(are_known, "gateway", &format!("its `protocols` must be among {}", PROTOCOLS.join(", ")))
    }

    /// Its program on the server's `PATH`, or what is missing and how to get it. It blocks.
    pub fn locate(&self, name: &str) -> Result<PathBuf, (String, String)> {
        let fix = || match &self.install {
            Some(install) => format!("Install it with `{install}`"),
            None => format!("Install it, or correct `command` under [runners.{name}]"),
        };
        let find = |program: &String| {
            which::which(program).map_err(|_| (format!("`{program}` is not a program on the server's PATH"), fix()))
        };
        let program = find(&self.command)?;
        self.needs.iter().try_for_each(|needed| find(needed).map(drop)).map(|()| program)
    }

    /// What the sandbox must open for the program to start: itself, the scripts among its arguments, and the packages
    /// that those were installed with. It blocks.
    pub fn installation(&self) -> Vec<PathBuf> {
        let scripts = self.args.iter().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
        let named = which::which(&self.command).into_iter().chain(scripts).chain(self.readable.iter().cloned());
        let with_packages = |real: PathBuf| {
            real.ancestors().filter(|above| above.ends_with("node_modules")).last().unwrap_or(&real).to_owned()
        };
        named.filter_map(|path| path.canonicalize().ok()).map(with_packages).collect()
    }

    /// How to give it a model when there is none that it can use.
    pub fn when_modelless(&self, name: &str) -> String {
        let own = format!("set `own_sign_in = true` under [runners.{name}] to have it use its own sign-in");
        match self.protocols().join(" or ") {
            none if none.is_empty() => format!("It cannot use the server's models, so {own}"),
            protocols => format!("Give it a model whose provider's `api` is {protocols}, or {own}"),
        }
    }

    /// `served` are the protocols of the server's providers. It blocks.
    pub fn to_api(&self, name: &str, served: &[&str]) -> api::Runner {
        let is_served = served.iter().any(|protocol| self.speaks(protocol));
        let trouble = match self.locate(name) {
            Err(missing) => Some(missing),
            Ok(_) if is_served || (self.own_sign_in && !self.lacks_sign_in()) => None,
            Ok(_) if self.own_sign_in => Some((
                "it has no sign-in".into(),
                format!("Sign in with the program itself, or put its key in `sign_in_env` under [runners.{name}]"),
            )),
            Ok(_) => {
                Some(("it speaks the protocol of none of the server's providers".into(), self.when_modelless(name)))
            }
        };
        let (ready, (problem, fix)) = (trouble.is_none(), trouble.unzip());
        let Self { command, own_sign_in, memory_mib, .. } = self.clone();
        api::Runner {
            name: name.into(),
            ready,
            problem,
            fix,
            command,
            protocols: self.protocols(),
            own_sign_in,
            memory_mib,
        }
    }

    pub fn speaks(&self, protocol: &str) -> bool {
        self.gateway.protocols.contains_key(protocol)
    }

    /// Of a program that signs in nowhere that its settings name, this cannot be known. It blocks.
    fn lacks_sign_in(&self) -> bool {
        let in_home = |file: &PathBuf| Some(std::env::home_dir()?.join(file.strip_prefix("~").ok()?));
        let has_file = self.sign_in_files.iter().filter_map(in_home).any(|file| file.is_file());
        !self.sign_in_hosts.is_empty() && self.sign_in_env.is_empty() && !has_file
    }

    fn protocols(&self) -> Vec<String> {
        self.gateway.protocols.keys().cloned().collect()
    }
}

/// Leaves out its variables and files, which may hold credentials.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("command", &self.command).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_makes_sense_and_leaves_its_own_sign_in_to_the_operator() {
        for (name, preset) in presets() {
            assert_eq!((preset.check(), preset.own_sign_in), (Ok(()), false), "{name}");
        }
    }

    #[test]
    fn a_table_adds_to_the_preset_of_its_name() {
        let configured = "claude.env.MORE = '1'\nmine.command = 'mine'".parse().unwrap();
        let all: BTreeMap<String, Settings> = with_presets(configured).try_into().unwrap();
        assert_eq!(all["claude"].env.len(), presets()["claude"].env.len() + 1);
        assert_eq!((all["claude"].own_sign_in, all["mine"].own_sign_in), (false, true));
    }
}
