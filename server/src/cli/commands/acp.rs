//! `subagentd acp`: an agent for editors, on stdin and stdout.

use anyhow::{Result, ensure};
use api::Spawn;

use crate::cli::editor::{self, Settings};
use crate::cli::input::Budget;
use crate::cli::task::Task;
use crate::cli::{Globals, examples};

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd acp", "subagentd acp --ask bash,edit,write --max-cost 5"]))]
pub struct Acp {
    #[command(flatten)]
    task: Box<Task>,
    /// Ask before each call of these tools, such as bash,edit,write
    #[arg(long, alias = "ask-tools", value_name = "TOOLS", value_delimiter = ',')]
    ask: Option<Vec<String>>,
    #[command(flatten)]
    budget: Budget,
}

impl Acp {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let place = self.task.place.clone();
        ensure!(!place.names_a_folder(), "the editor chooses the folder, so --cwd goes only with --repo");
        let spawn = Spawn { ask_tools: self.ask, ..self.task.terms(self.budget) };
        editor::serve(Settings { home: globals.home.clone(), scope: globals.scope.clone(), place, spawn }).await
    }
}
