//! `subagentd agents`: the agents that the current folder offers.

use anyhow::Result;
use api::operations::{GetAgent, ListAgents};
use api::{Agent, AgentDetail, AgentQuery, AgentRef};
use console::Style;

use crate::cli::table::{Cell, column, table};
use crate::cli::terminal::warn;
use crate::cli::text::Text;
use crate::cli::{Globals, examples, input};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = examples(&["subagentd agents", "subagentd agents show Explore"]))]
pub struct Agents {
    #[command(subcommand)]
    action: Option<Action>,
    /// The same as `show NAME`
    name: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the agents, and the files that cannot be understood (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Describe an agent, with its system prompt
    #[command(aliases = ["get", "view"])]
    Show { name: String },
}

impl Agents {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let (client, cwd) = (globals.client().await?, Some(input::cwd()?));
        if let (Some(Action::Show { name }), _) | (_, Some(name)) = (self.action, self.name) {
            let agent = client.call::<GetAgent>(&AgentRef { name, cwd }).await?;
            return globals.output.show(&agent, &describe(&agent));
        }
        let list = client.call::<ListAgents>(&AgentQuery { cwd }).await?;
        globals.output.show(&list, &draw(&list.items))?;
        list.problems.iter().for_each(|problem| warn(&format!("{}: {}", problem.path, problem.message)));
        Ok(())
    }
}

fn draw(agents: &[Agent]) -> Text {
    let columns = [column("NAME"), column("SOURCE").spare(2), column("MODEL").spare(1), column("DESCRIPTION").prose()];
    let rows = agents.iter().map(|agent| {
        [
            Cell::bold(&agent.name),
            Cell::dim(agent.source.as_str()),
            Cell::plain(agent.model.as_deref().unwrap_or_default()),
            Cell::plain(agent.description.as_deref().unwrap_or_default()),
        ]
    });
    table(columns, rows)
}

fn describe(AgentDetail { agent, system_prompt }: &AgentDetail) -> Text {
    let mut text = Text::titled(&agent.name, (Style::new().dim(), agent.source.as_str()));
    text.field("About", agent.description.as_deref().unwrap_or_default());
    text.field("Model", agent.model.as_deref().unwrap_or_default());
    text.field("Tools", agent.tools.join(", "));
    text.field("File", agent.path.as_deref().unwrap_or_default());
    agent.warnings.iter().for_each(|warning| text.styled_field("Warning", Style::new().yellow(), warning));
    text.section("System prompt", Text::plain(system_prompt.trim()))
}
