//! Greeting a program, and getting a session from it.

use std::path::Path;
use std::time::Duration;

use acp::v1::{AgentCapabilities, InitializeResponse};
use journal::State;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::connection::{Connection, Fault, Message};
use crate::prompt::Knows;
use crate::{Gateway, MCP_SERVER};

/// For each of its first answers, unless `limits.model_idle_s` is less.
const START_PATIENCE: Duration = Duration::from_secs(120);
const MAX_SESSION_ID_BYTES: usize = 1024;
/// Of what it sends before each of those answers.
const MAX_MESSAGES: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;
/// The replay of a session may be so many times that.
const REPLAY_FACTOR: usize = 32;
/// Joins standard input and output to the gateway, for a program that has MCP only over those.
const STDIO_BRIDGE: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/$PORT" || exit
printf 'GET /mcp/stdio HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nConnection: upgrade\r\nUpgrade: mcp\r\n\r\n' "$TOKEN" >&3
while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
cat <&3 & cat >&3; kill $!"#;

pub struct Session {
    pub id: String,
    pub knows: Knows,
    pub takes_images: bool,
}

pub enum Unopened {
    Failed(Fault),
    /// It failed while it loaded its session, which may be damaged.
    Unloadable,
}

impl From<Fault> for Unopened {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

/// The session `kept` if the program can load that, or else a new one. With `tools`, it is told of those.
pub async fn open(
    connection: &mut Connection,
    (state, kept): (&State, Option<&str>),
    cwd: &Path,
    tools: Option<&Gateway>,
    idle: Duration,
) -> Result<Session, Unopened> {
    let patience = idle.min(START_PATIENCE);
    let client = json!({ "name": "subagentd", "version": env!("CARGO_PKG_VERSION") });
    let hello = json!({ "protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client });
    let can = capabilities(ask(connection, "initialize", hello, patience).await?.map_err(refusal_of("initialize"))?)?;
    let takes_images = can.prompt_capabilities.image;

    let servers = Vec::from_iter(tools.map(|gateway| mcp_server(gateway, can.mcp_capabilities.http)));
    let params = json!({ "cwd": cwd.to_string_lossy(), "mcpServers": servers });
    let ways = [("session/resume", can.session_capabilities.resume.is_some()), ("session/load", can.load_session)];
    if let Some((id, (method, _))) = kept.zip(ways.into_iter().find(|(_, can)| *can)) {
        let mut params = params.clone();
        params["sessionId"] = id.into();
        if ask(connection, method, params, patience).await.map_err(|_| Unopened::Unloadable)?.is_ok() {
            // A program that has never replied in it may not have stored its prompt either.
            let knows = if state.is_session_used { Knows::ItsSession } else { Knows::Nothing };
            return Ok(Session { id: id.into(), knows, takes_images });
        }
    }
    let opened = ask(connection, "session/new", params, patience).await?.map_err(refusal_of("session/new"))?;
    let id = opened["sessionId"].as_str().filter(|id| id.len() <= MAX_SESSION_ID_BYTES);
    let id = id.ok_or_else(|| Fault::Failed("answered `session/new` without a session's id".into()))?;
    Ok(Session { id: id.into(), knows: Knows::Nothing, takes_images })
}

/// Passes over all that comes before the answer, such as the replay of a session.
async fn ask(
    connection: &mut Connection,
    method: &str,
    params: Value,
    patience: Duration,
) -> Result<Result<Value, String>, Fault> {
    let factor = if params.get("sessionId").is_some() { REPLAY_FACTOR } else { 1 };
    let asked = connection.request(method, params);
    let answer = async {
        let (mut messages_left, mut bytes_left) = (MAX_MESSAGES * factor, MAX_BYTES * factor);
        loop {
            let (message, bytes) = connection.receive().await.map_err(Fault::Failed)?;
            // A request is no part of a replay, and its refusal stays in memory until the program reads it.
            let weight = if matches!(message, Message::Request { .. }) { factor } else { 1 };
            let left = messages_left.checked_sub(weight).zip(bytes_left.checked_sub(weight * bytes));
            let flooded = || Fault::Failed(format!("flooded its output before it answered `{method}`"));
            (messages_left, bytes_left) = left.ok_or_else(flooded)?;
            match message {
                Message::Answer { id, result } if id == asked => return Ok(result),
                Message::Request { id, .. } => connection.decline(id),
                Message::Answer { .. } | Message::Notification { .. } => {}
            }
        }
    };
    let hung = || Fault::Hung(format!("did not answer `{method}` within {} s", patience.as_secs_f64()));
    timeout(patience, answer).await.map_err(|_| hung())?
}

fn mcp_server(Gateway { port, token, .. }: &Gateway, has_http: bool) -> Value {
    let pair = |name, value| json!({ "name": name, "value": value });
    if has_http {
        let (url, headers) =
            (format!("http://127.0.0.1:{port}/mcp"), [pair("Authorization", format!("Bearer {token}"))]);
        return json!({ "type": "http", "name": MCP_SERVER, "url": url, "headers": headers });
    }
    let env = [pair("PORT", port.to_string()), pair("TOKEN", token.clone())];
    json!({ "name": MCP_SERVER, "command": "/usr/bin/env", "args": ["bash", "-c", STDIO_BRIDGE], "env": env })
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
