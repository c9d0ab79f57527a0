//! The tools that a run's setup routes, as an MCP server for its program.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use api::{MAX_ARGS_DEPTH, MAX_BODY_BYTES};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use journal::message::{ToolOutput, ToolSpec};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use runner::{Event, MCP_SERVER};
use tokio::io::AsyncReadExt;
use tokio::sync::oneshot;

use super::Served;

/// Programs give up on a call that reports no progress for a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// Of all the requests on one stream, whose lines have no limit of their own.
const MAX_STREAM_BYTES: u64 = 64 << 20;

pub(super) async fn over_http(State(served): State<Arc<Served>>, request: Request) -> Response {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    let sessions = Arc::new(NeverSessionManager::default());
    StreamableHttpService::new(move || Ok(Tools(served.clone())), sessions, config).handle(request).await.map(Body::new)
}

/// Turns the connection into the protocol's transport for standard input and output.
pub(super) async fn over_stream(State(served): State<Arc<Served>>, request: Request) -> Response {
    let closed = served.closed.clone();
    tokio::spawn(closed.run_until_cancelled_owned(async move {
        let (reader, writer) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.ok()?));
        Tools(served).serve((reader.take(MAX_STREAM_BYTES), writer)).await.ok()?.waiting().await.ok()
    }));
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, "mcp")]).into_response()
}

struct Tools(Arc<Served>);

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(MCP_SERVER, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
            Tool::new(
                name.clone(),
                description.to_string(),
                serde_json::from_str::<api::Object>(parameters.get()).unwrap_or_default(),
            )
        };
        Ok(ListToolsResult::with_all_items(self.0.setup.tools.iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (name, args) = (String::from(request.name), request.arguments.unwrap_or_default());
        if !self.0.setup.routes.contains_key(&name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {}", api::text::quoted(&name)), None));
        }
        if args.values().any(|value| api::json_depth(value) > MAX_ARGS_DEPTH) {
            return Err(ErrorData::invalid_params(
                format!("the arguments are over {MAX_ARGS_DEPTH} levels deep"),
                None,
            ));
        }
        let call = async {
            let (_place, (answer, answered)) = (self.0.tool_calls.acquire().await, oneshot::channel());
            self.0.events.send(Event::Called { name, args, answer }).ok();
            answered.await.ok()
        };
        let output = tokio::select! {
            output = call => output,
            () = context.ct.cancelled() => None,
            never = keep_alive(&context) => match never {},
        };
        let ToolOutput { text, is_error, .. } =
            output.unwrap_or_else(|| ToolOutput::error("This call was interrupted."));
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

async fn keep_alive(context: &RequestContext<RoleServer>) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let mut count = 0.0;
    loop {
        count += 1.0;
        // A program that has gone has cancelled the call too.
        _ = context.peer.notify_progress(ProgressNotificationParam::new(token.clone(), count)).await;
        tokio::time::sleep(HEARTBEAT).await;
    }
}
