//! `subagentd doctor`: what is wrong with the set-up, and how to fix it.

use std::process::ExitCode;

use anyhow::Result;
use api::operations::{ListChecks, TryModel};
use api::{Check, CheckQuery, CheckStatus, CheckTopic, Code, ModelTrial};
use console::Style;
use serde_json::json;

use crate::cli::client::{is_passing, is_refusal};
use crate::cli::human::counted;
use crate::cli::text::{Text, wrapped};
use crate::cli::{Globals, connect, examples, input};
use crate::home::variable;
use crate::local;

/// Of a check's mark and topic.
const MARGIN: usize = 17;

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd doctor",
    "subagentd doctor --model sonnet",
    "subagentd doctor --json | jq '.items[] | select(.fix)'",
]))]
pub struct Doctor {
    /// Try this model instead, in two real turns with thinking and a tool call. The provider charges for them
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

impl Doctor {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        let cwd = input::cwd()?;
        let (server, own_checks) = ask_the_server(globals, &cwd, self.model.as_deref()).await;
        let checks = match (own_checks, &self.model) {
            (Some(checks), _) => checks,
            (None, Some(model)) => local::try_model(globals.home, model).await,
            (None, None) => local::examine(globals.home, cwd.as_ref()).await,
        };
        let checks = [vec![server], checks].concat();
        let is_well = checks.iter().all(|check| check.status != CheckStatus::Failed);
        globals.output.show(&json!({ "ok": is_well, "items": checks }), &draw(&checks))?;
        Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// A server has an environment of its own, so only it can say how it is. Without its checks, this machine's are made.
async fn ask_the_server(globals: &Globals<'_>, cwd: &str, model: Option<&str>) -> (Check, Option<Vec<Check>>) {
    let topic = CheckTopic::Server;
    if connect::would_restart(globals.home) {
        let detail = "it was started with other provider variables or settings; the checks below are of today's";
        return (topic.warning(detail, "The next `subagentd run` restarts it, unless it is at work"), None);
    }
    let asked = async {
        let client = globals.client().await?;
        let checks = match model {
            Some(model) => client.call::<TryModel>(&ModelTrial { model: model.into() }).await?,
            None => client.call::<ListChecks>(&CheckQuery { cwd: Some(cwd.into()) }).await?,
        };
        anyhow::Ok((client.origin(), checks.items))
    };
    match asked.await {
        Ok((origin, checks)) => (topic.ok(format!("answers at {origin}")), Some(checks)),
        Err(error) if is_refusal(&error, Code::Forbidden) && model.is_some() => {
            (topic.failed("only an admin may try a model", "Set SUBAGENTD_TOKEN to an admin's token"), Some(Vec::new()))
        }
        Err(error) if is_refusal(&error, Code::Forbidden) => {
            let fix = "Set SUBAGENTD_TOKEN to an admin's token to see its checks";
            (topic.warning("it answers, and accepts the token", fix), Some(Vec::new()))
        }
        Err(error) if is_passing(&error) && variable("SUBAGENTD_URL").is_none() => {
            (local::check_address(globals.home).await, None)
        }
        Err(error) => {
            let fix = "Check SUBAGENTD_URL, SUBAGENTD_TOKEN and SUBAGENTD_HOME. The checks below are of this machine";
            (topic.failed(format!("{error:#}"), fix), None)
        }
    }
}

fn draw(checks: &[Check]) -> Text {
    let mut text = Text::default();
    for check in checks {
        let (style, mark) = match check.status {
            CheckStatus::Ok => (Style::new().green(), "ok"),
            CheckStatus::Warning => (Style::new().yellow(), "warn"),
            CheckStatus::Failed => (Style::new().red().bold(), "FAIL"),
        };
        text.push(style, &format!("{mark:6}"));
        text.push(Style::new().bold(), &format!("{:11}", check.topic));
        text.line(Style::new(), &wrapped(&check.detail, MARGIN));
        if let Some(fix) = &check.fix {
            text.line(Style::new().cyan(), &format!("{:MARGIN$}{}", "", wrapped(fix, MARGIN)));
        }
    }
    match checks.iter().filter(|check| check.status == CheckStatus::Failed).count() {
        0 => text.line(Style::new().green(), "\nReady to run agents"),
        failed => text.line(Style::new().red(), &format!("\n{} to fix", counted(failed as u64, "problem"))),
    }
    text
}
