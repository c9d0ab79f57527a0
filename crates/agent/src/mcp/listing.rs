//! Asking a server for its tools, and remembering the answer.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ListToolsRequest, PaginatedRequestParams};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};
use workspace::process::Lease;

use super::client::{Client, Failure};
use super::server::Server;
use super::{Connection, McpTool};

/// The most that a spawn waits for a server that was too slow the last time.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);
const LIST_LIMIT: Duration = Duration::from_secs(30);
/// Asking a stdio server costs a process, while asking over HTTP also shows whether it is still up.
const KEEP_STDIO: Duration = Duration::from_secs(300);
const KEEP_HTTP: Duration = Duration::from_secs(5);
const KEEP_FAILURE: Duration = Duration::from_secs(1);
const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 1000;
const MAX_BYTES: usize = 2 << 20;

type Tools = Result<Arc<[McpTool]>, String>;

pub struct Listing {
    state: watch::Sender<State>,
    /// How long after a listing began a spawn still waits for it. The listing goes on, for later spawns.
    patience: Duration,
}

#[derive(Default)]
struct State {
    latest: Option<Tools>,
    fresh_until: Option<Instant>,
    /// While the server is being asked: until when spawns wait for that.
    wait_until: Option<Instant>,
    was_slow: bool,
}

impl Listing {
    pub fn new(patience: Duration) -> Self {
        Self { state: watch::Sender::new(State::default()), patience }
    }

    /// Spawns that come together share one listing. If that is late, they get what the one before it found.
    pub async fn tools(&self, server: &Arc<Server>) -> Tools {
        let now = Instant::now();
        let mut wait_until = None;
        self.state.send_if_modified(|state| {
            if state.wait_until.is_none() && state.fresh_until.is_none_or(|until| until <= now) {
                let patience = if state.was_slow { self.patience.min(SHORT_PATIENCE) } else { self.patience };
                state.wait_until = Some(now + patience);
                tokio::spawn(refresh(server.clone(), self.state.clone(), self.patience));
            }
            wait_until = state.wait_until;
            false
        });
        if let Some(deadline) = wait_until {
            timeout_at(deadline, self.state.subscribe().wait_for(|state| state.wait_until != wait_until)).await.ok();
        }
        self.state.borrow().latest.clone().unwrap_or_else(|| Err("it has not answered yet".into()))
    }

    /// Makes the next spawn ask again.
    pub fn expire(&self) {
        self.state.send_modify(|state| state.fresh_until = None);
    }
}

async fn refresh(server: Arc<Server>, state: watch::Sender<State>, patience: Duration) {
    let began = Instant::now();
    let (tools, client) = match server.connect(None, &Lease::forever()).await {
        Ok(mut client) => (list(&server.name, &mut client).await, Some(client)),
        Err(problem) => (Err(problem), None),
    };
    let tools = tools.map_err(|problem| server.report(&problem));
    let keep = match (&tools, &server.config.connection) {
        (Ok(_), Connection::Stdio { .. }) => KEEP_STDIO,
        (Ok(_), Connection::Http { .. }) => KEEP_HTTP,
        (Err(problem), _) => {
            tracing::warn!(server = server.name, problem, "an MCP server is unavailable");
            KEEP_FAILURE
        }
    };
    // A server may allow only one copy of itself, and a run is about to start another.
    if let Some(client) = client {
        client.close().await;
    }
    let (fresh_until, was_slow) = (Some(Instant::now() + keep), began.elapsed() >= patience);
    state.send_replace(State { latest: Some(tools), fresh_until, wait_until: None, was_slow });
}

pub async fn list(server: &str, client: &mut Client) -> Tools {
    let deadline = Instant::now() + LIST_LIMIT;
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = match client.request(request.into(), sleep_until(deadline)).await {
            Ok(page) => page,
            Err(Failure::Answered(_)) if !client.has_tools() => return Ok(Arc::default()),
            Err(Failure::Answered(problem) | Failure::Broken(problem)) => return Err(problem),
            Err(Failure::Stopped) => return Err(format!("it listed no tools within {} s", LIST_LIMIT.as_secs())),
        };
        let listed = page["tools"].as_array().ok_or("its answer has no list of tools")?;
        tools.extend(listed.iter().filter_map(|tool| McpTool::new(server, tool)));
        if tools.len() > MAX_TOOLS || tools.iter().map(McpTool::size).sum::<usize>() > MAX_BYTES {
            return Err(format!("it has over {MAX_TOOLS} tools, or over {} MiB of them", MAX_BYTES >> 20));
        }
        cursor = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned);
        if cursor.is_none() {
            return Ok(tools.into());
        }
    }
    Err(format!("its list of tools has over {MAX_PAGES} pages"))
}
