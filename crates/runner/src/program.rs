//! One start of a runner's program: its home, its process and its session.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use acp::v1::{AgentCapabilities, InitializeResponse};
use journal::{End, State};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;
use workspace::process::Command;
use workspace::sandbox::{KeptHome, Policy};
use workspace::tools::Workspace;

use crate::connection::{Connection, Message};
use crate::prompt::Knows;
use crate::{Event, Events, Gateway, Host, MCP_SERVER, Settings};

/// For each of its first answers, unless `limits.model_idle_s` is less.
const START_PATIENCE: Duration = Duration::from_secs(120);
const MAX_SESSION_ID_BYTES: usize = 1024;
/// Joins standard input and output to the gateway, for a program that has MCP only over those.
const STDIO_BRIDGE: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/$PORT" || exit
printf 'GET /mcp/stdio HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nConnection: upgrade\r\nUpgrade: mcp\r\n\r\n' "$TOKEN" >&3
while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
cat <&3 & cat >&3; kill $!"#;

pub struct Program {
    pub connection: Connection,
    pub session: String,
    pub knows: Knows,
    pub takes_images: bool,
    /// Its settings say which tools it asks about, so it is known to say when a call starts.
    pub is_known: bool,
    pub gateway: Gateway,
    pub events: (Events, mpsc::UnboundedReceiver<Event>),
    /// The passes that have not come back as bills.
    pub calls_in_flight: usize,
    _room: OwnedSemaphorePermit,
}

/// What a program has done that ends its run, as the end of a sentence about it.
pub enum Fault {
    Failed(String),
    Hung(String),
}

impl Fault {
    /// `errors` is the end of what the program has written to its standard error.
    pub async fn end(self, state: &State, workspace: &Workspace, errors: String) -> End {
        let (code, what) = match self {
            Self::Failed(what) => ("runner_failed", what),
            Self::Hung(what) => ("runner_hung", what),
        };
        let errors = if errors.is_empty() { errors } else { format!(". Its standard error ends:\n{errors}") };
        let name = state.head.runner.as_deref().unwrap_or_default();
        End::error(code, workspace.explain(format!("the runner {name} {what}{errors}")).await)
    }
}

impl Program {
    /// Returns once it has a session: the run's own, if it can load that.
    pub async fn start(
        host: &impl Host,
        state: &State,
        workspace: &Workspace,
        (settings, room): (&Settings, OwnedSemaphorePermit),
    ) -> Result<Self, End> {
        let events = mpsc::unbounded_channel();
        let launching = async {
            let gateway = host.open_gateway(state, events.0.clone()).await?;
            io::Result::Ok((launch(state, workspace, settings, &gateway).await?, gateway))
        };
        let (connection, gateway) = match launching.await {
            Ok(launched) => launched,
            Err(error) => {
                let fault = Fault::Failed(format!("could not be started: {error}"));
                return Err(fault.end(state, workspace, String::new()).await);
            }
        };
        let mut program = Self {
            connection,
            session: String::new(),
            knows: Knows::Nothing,
            takes_images: false,
            is_known: settings.asks.is_some(),
            gateway,
            events,
            calls_in_flight: 0,
            _room: room,
        };
        let patience = host.settings().model_idle.min(START_PATIENCE);
        match program.open_session(state, workspace.root(), settings, patience).await {
            Ok(()) => Ok(program),
            Err(fault) => Err(fault.end(state, workspace, program.connection.latest_errors()).await),
        }
    }

    pub fn cancel(&self) {
        self.connection.notify("session/cancel", json!({ "sessionId": self.session }));
    }

    async fn open_session(
        &mut self,
        state: &State,
        cwd: &Path,
        settings: &Settings,
        patience: Duration,
    ) -> Result<(), Fault> {
        let client = json!({ "name": "subagentd", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client });
        let greeting = self.ask("initialize", hello, patience).await?.map_err(refusal_of("initialize"))?;
        let can = capabilities(greeting)?;
        self.takes_images = can.prompt_capabilities.image;

        let has_tools = !state.setup.tools.is_empty() && settings.mcp_files.is_empty();
        let servers = Vec::from_iter(has_tools.then(|| self.mcp_server(can.mcp_capabilities.http)));
        let mut params = json!({ "cwd": cwd.to_string_lossy(), "mcpServers": servers });
        let ways = [("session/resume", can.session_capabilities.resume.is_some()), ("session/load", can.load_session)];
        if let Some((session, (method, _))) = state.session.as_ref().zip(ways.into_iter().find(|(_, can)| *can)) {
            params["sessionId"] = session.as_str().into();
            if self.ask(method, params.clone(), patience).await?.is_ok() {
                // A program that has never replied may not have stored its prompt either.
                let knows = if state.status.lifetime_turns > 0 { Knows::ItsSession } else { Knows::Nothing };
                (self.session, self.knows) = (session.clone(), knows);
                return Ok(());
            }
            params.as_object_mut().and_then(|params| params.remove("sessionId"));
        }
        let opened = self.ask("session/new", params, patience).await?.map_err(refusal_of("session/new"))?;
        let session = opened["sessionId"].as_str().filter(|id| id.len() <= MAX_SESSION_ID_BYTES);
        self.session =
            session.ok_or_else(|| Fault::Failed("answered `session/new` without a session's id".into()))?.into();
        Ok(())
    }

    /// Passes over all that comes before the answer, such as the replay of a session.
    async fn ask(&mut self, method: &str, params: Value, patience: Duration) -> Result<Result<Value, String>, Fault> {
        let asked = self.connection.request(method, params);
        let answer = async {
            loop {
                match self.connection.receive().await.map_err(Fault::Failed)?.0 {
                    Message::Answer { id, result } if id == asked => return Ok(result),
                    Message::Request { id, .. } => self.connection.decline(id),
                    Message::Answer { .. } | Message::Notification { .. } => {}
                }
            }
        };
        let hung = || Fault::Hung(format!("did not answer `{method}` within {} s", patience.as_secs_f64()));
        timeout(patience, answer).await.map_err(|_| hung())?
    }

    fn mcp_server(&self, has_http: bool) -> Value {
        let (Gateway { port, token, .. }, pair) =
            (&self.gateway, |name, value| json!({ "name": name, "value": value }));
        if has_http {
            let (url, headers) =
                (format!("http://127.0.0.1:{port}/mcp"), [pair("Authorization", format!("Bearer {token}"))]);
            return json!({ "type": "http", "name": MCP_SERVER, "url": url, "headers": headers });
        }
        let env = [pair("PORT", port.to_string()), pair("TOKEN", token.clone())];
        json!({ "name": MCP_SERVER, "command": "/usr/bin/env", "args": ["bash", "-c", STDIO_BRIDGE], "env": env })
    }
}

fn refusal_of(method: &'static str) -> impl Fn(String) -> Fault {
    move |error| Fault::Failed(format!("refused `{method}`: {error}"))
}

fn capabilities(greeting: Value) -> Result<AgentCapabilities, Fault> {
    if greeting["protocolVersion"] != 1 {
        let version = api::text::preview(&greeting["protocolVersion"].to_string(), 20);
        return Err(Fault::Failed(format!("speaks version {version} of the protocol, and not version 1")));
    }
    let unreadable = |error| Fault::Failed(format!("gave an answer to `initialize` that cannot be read: {error}"));
    Ok(serde_json::from_value::<InitializeResponse>(greeting).map_err(unreadable)?.agent_capabilities)
}

async fn launch(
    state: &State,
    workspace: &Workspace,
    settings: &Settings,
    gateway: &Gateway,
) -> io::Result<Connection> {
    let (mut env, mut files) = (settings.env.clone(), settings.files.clone());
    let mut words =
        Words(vec![("url", format!("http://127.0.0.1:{}", gateway.port)), ("token", gateway.token.clone())]);
    if !state.setup.tools.is_empty() {
        files.extend(settings.mcp_files.clone());
    }
    if let Some(model) = &gateway.model {
        let unspoken = || io::Error::other(format!("it does not speak {}, as its model does", model.protocol));
        let protocol = settings.gateway.protocols.get(model.protocol).ok_or_else(unspoken)?;
        env.extend(settings.gateway.env.clone());
        files.extend(settings.gateway.files.clone());
        words.0.extend([("protocol", protocol.clone()), ("context_window", state.context_window.to_string())]);
        words.0.push(("model", model.name.clone()));
    }
    let (settings, policy) = (settings.clone(), workspace.policy().clone());
    let name = state.head.runner.clone().unwrap_or_default();
    let command = tokio::task::spawn_blocking(move || {
        let missing = || settings.when_missing(&name);
        let program = settings
            .locate()
            .ok_or_else(missing)
            .map_err(|(problem, fix)| io::Error::other(format!("{problem}. {fix}")))?;
        // The sandbox has the program's real place, and may lack a link to it.
        let program =
            if policy.may_read(program.parent().unwrap_or(&program)) { program } else { program.canonicalize()? };
        let env = furnish(&policy, files, env, &mut words)?;
        io::Result::Ok(Command::new(program).args(settings.args.iter().map(|arg| words.fill(arg))).envs(env))
    });
    let command = command.await??;
    workspace.network().proxy().inspect(|proxy| proxy.set_gateway(Some(gateway.port)));
    Ok(Connection::new(workspace.spawn(command.piped()).await?))
}

/// Writes the program's files into its home, and returns its variables. It blocks.
fn furnish(
    policy: &Policy,
    files: BTreeMap<PathBuf, String>,
    env: BTreeMap<String, String>,
    words: &mut Words,
) -> io::Result<Vec<(String, String)>> {
    let kept: KeptHome = policy.keep_home()?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    words.0.splice(..0, [("home", text(&kept.home)), ("tmp", text(&kept.temporary))]);
    for (place, template) in files {
        let unwritten = |error| io::Error::other(format!("cannot write ~/{}: {error}", place.display()));
        kept.write(&place, &words.fill_quoted(&template)).map_err(unwritten)?;
    }
    // Without a sandbox, these would be the user's own.
    let folders = [("HOME", ""), ("XDG_CONFIG_HOME", "/.config"), ("XDG_DATA_HOME", "/.local/share")];
    let folders = folders.map(|(name, below)| (name.to_owned(), text(&kept.home) + below));
    Ok(folders
        .into_iter()
        .chain(env.into_iter().map(|(name, template)| (name, words.fill_quoted(&template))))
        .collect())
}

/// What each `{name}` in a runner's settings stands for. A caller chooses the model's name, so that is filled in last.
struct Words(Vec<(&'static str, String)>);

impl Words {
    fn fill(&self, template: &str) -> String {
        self.fill_with(template, str::to_owned)
    }

    /// No value can end the string of JSON or TOML that it stands in.
    fn fill_quoted(&self, template: &str) -> String {
        self.fill_with(template, |value| {
            let quoted = Value::from(value).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        })
    }

    fn fill_with(&self, template: &str, write: impl Fn(&str) -> String) -> String {
        self.0
            .iter()
            .fold(template.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), &write(value)))
    }
}
