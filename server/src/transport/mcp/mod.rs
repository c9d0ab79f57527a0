//! subagentd as an MCP server: `tools.list` and `tools.call` in that protocol's words, at `/mcp` and over stdio.

mod http;
mod progress;

use api::{Code, OfferedTool, Result, Run, ToolAnswer, ToolQuery, ToolUse};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use uuid::Uuid;

pub(super) use self::http::routes;
use self::progress::Progress;

const INSTRUCTIONS: &str = "These agents run on a server, and keep working when a call times out or this session \
    ends: list_subagents finds them again. Start long work with run_in_background. The server's notifications go to \
    the user and not to you, so wait for an agent with get_subagent_result and wait: true. That also takes a \
    teammate's run_id; team_list then shows what the teammate has sent you.";

/// The operations that the protocol needs, of this process or of a server elsewhere.
pub trait Backend: Send + Sync + 'static {
    /// Precedes each request's operations.
    fn connect(&self) -> impl Future<Output = Result<()>> + Send {
        std::future::ready(Ok(()))
    }
    fn list(&self, query: ToolQuery) -> impl Future<Output = Result<Vec<OfferedTool>>> + Send;
    /// `asked` always has an idempotency key.
    fn call(&self, asked: ToolUse) -> impl Future<Output = Result<ToolAnswer>> + Send;
    fn run(&self, run: String) -> impl Future<Output = Result<Run>> + Send;
}

/// Keeps nothing between requests.
#[derive(Clone)]
pub struct Server<B> {
    pub backend: B,
    pub cwd: Option<String>,
}

impl<B: Backend> Server<B> {
    async fn call(&self, asked: ToolUse, context: &RequestContext<RoleServer>) -> Result<ToolAnswer> {
        self.backend.connect().await?;
        let Some(progress) = Progress::of(&asked, context) else { return self.backend.call(asked).await };
        tokio::select! {
            biased;
            never = progress.report(&self.backend) => match never {},
            answered = self.backend.call(asked) => answered,
        }
    }
}

impl<B: Backend> ServerHandler for Server<B> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.backend.connect().await.map_err(protocol_error)?;
        let tools = self.backend.list(ToolQuery { cwd: self.cwd.clone(), background: None }).await;
        Ok(ListToolsResult::with_all_items(tools.map_err(protocol_error)?.into_iter().map(tool).collect()))
    }

    /// Cancelling ends only the wait. Clients also cancel when they time out, and an agent is meant to outlive that.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let asked = ToolUse {
            name: request.name.into(),
            arguments: request.arguments,
            cwd: self.cwd.clone(),
            idempotency_key: Some(Uuid::now_v7().to_string()),
            ..ToolUse::default()
        };
        let answered = context.ct.run_until_cancelled(self.call(asked, &context)).await;
        let answered = answered.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        let (text, is_error) = match answered {
            Ok(answer) => (answer.text, answer.is_error),
            Err(error) if error.code == Code::NotFound => return Err(protocol_error(error)),
            // Clients show a result to their model, which can tell its user. Many drop a protocol error.
            Err(error) => (format!("{}: {error}", error.code), true),
        };
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

fn tool(OfferedTool { name, description, parameters, read_only }: OfferedTool) -> Tool {
    Tool::new(name, description, parameters).with_annotations(ToolAnnotations::new().read_only(read_only))
}

fn protocol_error(error: api::Error) -> ErrorData {
    let problem = serde_json::to_value(&error).ok();
    match error.status {
        ..500 => ErrorData::invalid_params(error.detail, problem),
        _ => ErrorData::internal_error(error.detail, problem),
    }
}
