//! `subagentd mcp`: an MCP server on stdin and stdout, which passes each call on to a server.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use api::operations::{CallTool, GetRun, ListNodes, ListTools};
use api::{Code, OfferedTool, Paging, Run, RunRef, ToolAnswer, ToolQuery, ToolUse};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::time::{Instant, sleep, timeout};

use crate::cli::client::{Client, PAUSE, is_passing, is_refusal};
use crate::cli::{Globals, connect, examples, input};
use crate::home::Home;
use crate::transport::mcp::{Backend, Server};

/// How long a server may be away before a call is sent: about a restart, and well within any client's timeout.
const BEFORE_A_CALL: Duration = Duration::from_secs(5);
/// And once it is sent, when giving up would leave the model unsure of what it has done.
const DURING_A_CALL: Duration = Duration::from_secs(120);
const PROBE_PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(after_help = examples(&["claude mcp add subagentd -- subagentd mcp", "subagentd mcp --scope docs --cwd ~/site"]))]
pub struct Mcp {
    /// Where agents work [default: the current folder]
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
}

impl Mcp {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let cwd = self.cwd.as_deref().map_or_else(input::cwd, input::folder)?;
        let backend = Remote { home: globals.home.clone(), scope: globals.scope.clone(), client: Mutex::default() };
        match (Server { backend, cwd: Some(cwd) }).serve(rmcp::transport::stdio()).await {
            Ok(serving) => drop(serving.waiting().await?),
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => {
                return Err(error).context("stdin must be an MCP client's; docs/mcp-server.md shows the set-up");
            }
        }
        Ok(())
    }
}

/// It connects at the first request, so that the handshake is quick and a fault reaches the client as an answer.
struct Remote {
    home: Home,
    scope: Option<String>,
    /// The one that answered last.
    client: Mutex<Option<Client>>,
}

impl Remote {
    fn client(&self) -> Result<Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner).clone().context("no server has been found yet")
    }

    async fn probe(&self) -> Result<()> {
        let client = self.client()?;
        let answer = timeout(PROBE_PATIENCE, client.call::<ListNodes>(&Paging::default())).await;
        answer.with_context(|| format!("the server at {} does not answer", client.origin()))?.map(drop)
    }

    async fn find_server(&self) -> Result<()> {
        if self.probe().await.is_ok() {
            return Ok(());
        }
        let client = connect::or_start(&self.home).await?.in_scope(self.scope.clone());
        *self.client.lock().unwrap_or_else(PoisonError::into_inner) = Some(client);
        self.await_server(BEFORE_A_CALL).await
    }

    async fn await_server(&self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        loop {
            match self.probe().await {
                Err(error) if is_passing(&error) && Instant::now() < deadline => sleep(PAUSE).await,
                probed => return probed,
            }
        }
    }

    /// The idempotency key makes each repeat safe. A server that is stopped meanwhile is not started behind its
    /// user's back.
    async fn call_until_answered(&self, asked: &ToolUse) -> Result<ToolAnswer> {
        let deadline = Instant::now() + asked.wait_s.unwrap_or(api::MAX_WAIT).0;
        loop {
            let answered = self.client()?.call::<CallTool>(asked).await;
            let is_cut_short = answered.as_ref().map_or_else(is_passing, |answer| answer.pending);
            if !is_cut_short || Instant::now() >= deadline {
                return answered;
            }
            sleep(PAUSE).await;
            self.await_server(DURING_A_CALL).await.context(
                "the server went away during the call, which may have taken effect; once it is back, look with \
                 list_subagents or team_list before you call again",
            )?;
        }
    }
}

impl Backend for Remote {
    async fn connect(&self) -> api::Result<()> {
        self.find_server().await.context("nothing was done").map_err(problem)
    }

    async fn list(&self, query: ToolQuery) -> api::Result<Vec<OfferedTool>> {
        Ok(self.client().map_err(problem)?.call::<ListTools>(&query).await.map_err(problem)?.items)
    }

    async fn call(&self, asked: ToolUse) -> api::Result<ToolAnswer> {
        self.call_until_answered(&asked).await.map_err(problem)
    }

    async fn run(&self, run: String) -> api::Result<Run> {
        self.client().map_err(problem)?.call::<GetRun>(&RunRef { run }).await.map_err(problem)
    }
}

fn problem(error: anyhow::Error) -> api::Error {
    let code = Code::ALL.iter().copied().find(|code| is_refusal(&error, *code));
    code.unwrap_or(Code::Unavailable).because(format!("{error:#}"))
}
