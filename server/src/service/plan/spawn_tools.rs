//! The tools that a spawn's parameters define: one for its answer, and the client's.

use agent::schema::{self, Schema};
use api::{ClientTool, Object, Result, Seconds, Spawn};
use journal::Route;
use journal::message::ToolSpec;
use serde_json::{Value, json};

use crate::service::{invalid, quoted};

const OUTPUT_TOOL: &str = "StructuredOutput";
const CLIENT_TIMEOUT: Seconds = Seconds::whole(600);
const MAX_CLIENT_TOOLS: usize = 100;
const MAX_NAME_BYTES: usize = 64;

/// Takes their definitions out of `spawn`.
pub(super) fn take_tools(spawn: &mut Spawn) -> Result<Vec<(ToolSpec, Route)>> {
    let for_answer = spawn.output_schema.take().as_ref().map(output_tool).transpose()?;
    let of_client = spawn.client_tools.take().unwrap_or_default();
    if of_client.len() > MAX_CLIENT_TOOLS {
        return Err(invalid(format!("`client_tools` may list at most {MAX_CLIENT_TOOLS} tools")));
    }
    for_answer.map(Ok).into_iter().chain(of_client.iter().map(client_tool)).collect()
}

fn output_tool(schema: &Object) -> Result<(ToolSpec, Route)> {
    let schema = Value::Object(schema.clone());
    Schema::compile(&schema).map_err(|fault| invalid(format!("`output_schema`: {fault}")))?;
    let description = "Give your final answer. Call it once, when you are done: the run ends with it.".into();
    let spec = ToolSpec { name: OUTPUT_TOOL.into(), description, parameters: schema::tool_parameters(&schema) };
    Ok((spec, Route::Output { schema: schema.to_string() }))
}

fn client_tool(ClientTool { name, description, parameters, timeout_s }: &ClientTool) -> Result<(ToolSpec, Route)> {
    let refuse = |fault: &str| invalid(format!("`client_tools` {}: {fault}", quoted(name)));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.bytes().all(is_plain) {
        return Err(refuse("a name is 1 to 64 of A-Z, a-z, 0-9, _ and -"));
    }
    let mut parameters = parameters.clone().unwrap_or_default();
    if parameters.entry("type").or_insert(json!("object")) != "object" {
        return Err(refuse("`parameters` must be a schema of type `object`"));
    }
    parameters.entry("properties").or_insert(json!({}));
    let parameters = Value::Object(parameters);
    schema::check_form(&parameters).map_err(|fault| refuse(&fault))?;
    let description = description.as_deref().unwrap_or_default().into();
    let spec = ToolSpec { name: name.clone(), description, parameters: schema::tool_parameters(&parameters) };
    Ok((spec, Route::Client { timeout: timeout_s.unwrap_or(CLIENT_TIMEOUT) }))
}
