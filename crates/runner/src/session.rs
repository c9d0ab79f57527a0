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

/// The run's own session if the program can load that, or else a new one. With `tools`, it is told of those.
pub async fn open(
    connection: &mut Connection,
    state: &State,
    cwd: &Path,
    tools: Option<&Gateway>,
    idle: Duration,
) -> Result<Session, Fault> {
    let patience = idle.min(START_PATIENCE);
    let client = json!({ "name": "subagentd", "version": env!("CARGO_PKG_VERSION") });
    let hello = json!({ "protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client });
    let can = capabilities(ask(connection, "initialize", hello, patience).await?.map_err(refusal_of("initialize"))?)?;
    let takes_images = can.prompt_capabilities.image;

    let servers = Vec::from_iter(tools.map(|gateway| mcp_server(gateway, can.mcp_capabilities.http)));
    let params = json!({ "cwd": cwd.to_string_lossy(), "mcpServers": servers });
    let ways = [("session/resume", can.session_capabilities.resume.is_some()), ("session/load", can.load_session)];
    if let Some((id, (method, _))) = state.session.clone().zip(ways.into_iter().find(|(_, can)| *can)) {
        let mut params = params.clone();
        params["sessionId"] = id.as_str().into();
        if ask(connection, method, params, patience).await?.is_ok() {
            // A program that has never replied may not have stored its prompt either.
            let knows = if state.status.lifetime_turns > 0 { Knows::ItsSession } else { Knows::Nothing };
            return Ok(Session { id, knows, takes_images });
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
    let asked = connection.request(method, params);
    let answer = async {
        loop {
            match connection.receive().await.map_err(Fault::Failed)?.0 {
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
