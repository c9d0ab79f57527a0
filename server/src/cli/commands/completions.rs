//! `subagentd completions`: a script that teaches a shell the commands.

use anyhow::{Context, Result};
use clap_complete::Shell;
use serde_json::json;

use crate::cli::{Output, examples};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "source <(subagentd completions bash)",
    "subagentd completions zsh > \"${fpath[1]}/_subagentd\"",
    "subagentd completions fish > ~/.config/fish/completions/subagentd.fish",
]))]
pub struct Completions {
    /// [default: the one in $SHELL]
    #[arg(ignore_case = true)]
    shell: Option<Shell>,
}

impl Completions {
    pub fn execute(self, mut root: clap::Command, output: Output) -> Result<()> {
        let shell =
            self.shell.or_else(Shell::from_env).context("name a shell: bash, zsh, fish, elvish or powershell")?;
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut root, env!("CARGO_PKG_NAME"), &mut script);
        let script = String::from_utf8_lossy(&script);
        output.print(&json!({ "shell": shell.to_string(), "script": script }), &script)
    }
}
