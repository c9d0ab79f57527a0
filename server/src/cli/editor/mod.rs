//! The agent's side of the Agent Client Protocol, version 1. A session is a run, and a prompt is one of its invocations.
//!
//! This file hands each message of the editor to its session. Nothing is kept here that the server does not have, so
//! the editor may end this process at any time.

mod calls;
mod catalog;
mod draft;
mod options;
mod patch;
mod permissions;
mod prompt;
mod session;
mod stage;
mod turns;
mod view;
mod watch;
mod window;
mod wire;

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use acp::ProtocolVersion;
use acp::v1::{
    AgentCapabilities, CancelNotification, Error, Implementation, InitializeRequest, InitializeResponse,
    ListSessionsRequest, LoadSessionRequest, McpServer, NewSessionRequest, PromptCapabilities, PromptRequest,
    ResumeSessionRequest, SessionCapabilities, SessionId, SessionListCapabilities, SessionResumeCapabilities,
    SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use anyhow::{Context, Result};
use api::Spawn;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::timeout;

use self::session::{Opening, Order, Start};
use self::window::Window;
use self::wire::{Editor, Reply, invalid};
use super::client::Client;
use super::connect;
use super::place::Place;
use crate::home::Home;

/// How long the orders that came before the end of stdin may take, such as a prompt with its upload.
const LAST_ORDERS: Duration = Duration::from_secs(60);

/// What the command line says about every session.
pub struct Settings {
    pub home: Home,
    pub scope: Option<String>,
    pub place: Place,
    /// All but the prompt and the place.
    pub spawn: Spawn,
}

impl Settings {
    async fn client(&self) -> Result<Client> {
        Ok(connect::or_start(&self.home).await?.in_scope(self.scope.clone()))
    }

    /// A session may stay open for days, and its server be shut down meanwhile.
    async fn start_server_if_gone(&self) -> Result<()> {
        self.client().await.map(drop)
    }
}

/// Returns when the editor closes stdin. Its runs go on.
pub async fn serve(settings: Settings) -> Result<()> {
    let editor = Editor::default();
    let mut agent =
        Agent { settings: Rc::new(settings), editor: editor.clone(), takes_notices: false, sessions: HashMap::new() };
    let tasks = LocalSet::new();
    tasks.run_until(editor.listen(|method, params, reply| agent.dispatch(method, params, reply))).await?;
    // Each session ends once it has carried out the orders that it has.
    drop(agent);
    timeout(LAST_ORDERS, tasks).await.context("the server did not answer the editor's last requests")
}

struct Agent {
    settings: Rc<Settings>,
    editor: Editor,
    takes_notices: bool,
    sessions: HashMap<SessionId, UnboundedSender<(Order, Reply)>>,
}

enum Request {
    Initialize(Box<InitializeRequest>),
    List(ListSessionsRequest),
    Open(SessionId, Opening),
    Order(SessionId, Order),
}

impl Agent {
    fn dispatch(&mut self, method: &str, params: Value, reply: Reply) {
        match Request::read(method, params) {
            Err(error) => reply.refuse(error),
            Ok(Request::Initialize(request)) => {
                self.takes_notices = request.client_capabilities.session.is_some_and(|it| it.notices.is_some());
                reply.send(introduction());
            }
            Ok(Request::List(request)) => {
                let settings = self.settings.clone();
                spawn_local(async move { reply.settle(catalog::list(&settings, request).await) });
            }
            Ok(Request::Open(id, opening)) => match self.session(&id) {
                Some(session) => drop(session.send((Order::Reopen(opening), reply))),
                None => {
                    let (sender, orders) = unbounded_channel();
                    let window = Window::new(self.editor.clone(), id.clone(), self.takes_notices);
                    self.sessions.insert(id, sender);
                    spawn_local(session::serve(self.settings.clone(), window, opening, reply, orders));
                }
            },
            Ok(Request::Order(id, order)) => match self.session(&id) {
                Some(session) => drop(session.send((order, reply))),
                None => reply.refuse(Error::session_not_found(id)),
            },
        }
    }

    /// One that has failed to open does not count.
    fn session(&self, id: &SessionId) -> Option<&UnboundedSender<(Order, Reply)>> {
        self.sessions.get(id).filter(|session| !session.is_closed())
    }
}

impl Request {
    fn read(method: &str, params: Value) -> Result<Self, Error> {
        Ok(match method {
            "initialize" => Self::Initialize(decode(params)?),
            "session/list" => Self::List(decode(params)?),
            "session/new" => {
                let request: NewSessionRequest = decode(params)?;
                Self::Open(catalog::new_id(), opening(Start::New, request.cwd, request.mcp_servers)?)
            }
            "session/load" => {
                let request: LoadSessionRequest = decode(params)?;
                Self::Open(request.session_id, opening(Start::Load, request.cwd, request.mcp_servers)?)
            }
            "session/resume" => {
                let request: ResumeSessionRequest = decode(params)?;
                Self::Open(request.session_id, opening(Start::Resume, request.cwd, request.mcp_servers)?)
            }
            "session/prompt" => {
                let request: PromptRequest = decode(params)?;
                Self::Order(request.session_id, Order::Prompt(request.prompt))
            }
            "session/cancel" => Self::Order(decode::<CancelNotification>(params)?.session_id, Order::Cancel),
            "session/set_mode" => {
                let request: SetSessionModeRequest = decode(params)?;
                Self::Order(request.session_id, Order::SetMode(request.mode_id.to_string()))
            }
            "session/set_config_option" => {
                let request: SetSessionConfigOptionRequest = decode(params)?;
                let value =
                    request.value.as_value_id().ok_or_else(|| invalid("`value` must be one of the option's"))?;
                let order = Order::SetOption { option: request.config_id.to_string(), value: value.to_string() };
                Self::Order(request.session_id, order)
            }
            _ => return Err(Error::method_not_found()),
        })
    }
}

fn decode<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(invalid)
}

fn opening(start: Start, folder: PathBuf, mcp_servers: Vec<McpServer>) -> Result<Opening, Error> {
    let name = |server: McpServer| Some(json!(server).get("name")?.as_str()?.to_owned());
    match folder.is_absolute() && folder.is_dir() {
        true => Ok(Opening { start, folder, mcp_servers: mcp_servers.into_iter().filter_map(name).collect() }),
        false => Err(invalid(format!("`cwd` must be the absolute path of a folder, and {folder:?} is not"))),
    }
}

/// `session/close` is not offered, since it would have to stop the run.
fn introduction() -> InitializeResponse {
    let sessions =
        SessionCapabilities::new().list(SessionListCapabilities::new()).resume(SessionResumeCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("subagentd", env!("CARGO_PKG_VERSION")))
}
