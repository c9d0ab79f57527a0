//! `subagentd answer`: the questions that runs have asked, and the answer to one.

use anyhow::{Result, bail};
use api::{Page, RunQuery};
use console::Style;

use super::approve::tree;
use crate::cli::human::name;
use crate::cli::question::Question;
use crate::cli::terminal::hint;
use crate::cli::text::Text;
use crate::cli::{Globals, examples, find, fleet, input};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd answer",
    "subagentd answer fix \"Keep the old name as an alias\"",
    "subagentd answer fix 2",
]))]
pub struct Answer {
    /// The run that asks, or the one at the top of its tree [default: list all questions]
    run: Option<String>,
    /// Your answer, or the number of an option; `-` reads it from stdin [default: show the question]
    answer: Vec<String>,
}

impl Answer {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let client = globals.client().await?;
        let (mut runs, client) = match &self.run {
            Some(run) => {
                let found = find::run(&client, run).await?;
                (tree(&found).await?, found.client)
            }
            None => {
                let client = client.everywhere_by_default();
                (fleet::live(&client, &RunQuery::default()).await?, client)
            }
        };
        if self.answer.is_empty() {
            runs.retain(|run| Question::of(run).is_some());
            let text = runs.iter().filter_map(Question::of).map(draw).collect();
            if runs.is_empty() {
                hint("No question waits for an answer");
            }
            return globals.output.show(&Page::whole(runs), &text);
        }
        // The first is the run that was named, whose own question comes before those under it.
        let questions: Vec<_> = match Question::of(&runs[0]) {
            Some(own) => vec![own],
            None => runs.iter().filter_map(Question::of).collect(),
        };
        let question = match &questions[..] {
            [only] => only,
            [] => bail!("no question of {} waits; `subagentd answer` lists those that do", name(&runs[0])),
            several => {
                let commands: Vec<_> = several.iter().map(Question::command).collect();
                bail!("several questions wait. Name the run that asks:\n  {}", commands.join("\n  "))
            }
        };
        let answered = question.answer(&client, &input::text("answer", &self.answer)?).await?;
        globals.output.print(&answered, &format!("Answered {}", name(&answered)))
    }
}

fn draw(question: Question) -> Text {
    let mut text = Text::default();
    question.lines().into_iter().for_each(|(style, line)| text.line(style, &line));
    text.line(Style::new().dim(), &format!("To answer: {}\n", question.command()));
    text
}
