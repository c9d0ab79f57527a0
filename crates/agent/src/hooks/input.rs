//! What a hook reads on its standard input: our calls, under the names that Claude Code gives them.

use api::{HookEvent, Object, RunHead};
use journal::definition::DEFAULT_AGENT;
use journal::definition::access::names::WEB_SEARCH;
use journal::message::ToolCall;
use journal::tool::Tool;
use serde_json::{Value, json};
use workspace::tools::Workspace;

/// What hooks are asked about.
pub enum Occasion<'a> {
    /// A call that is about to run or, with its `output`, has succeeded. `tool` is the name that rules know it by.
    Call {
        tool: String,
        builtin: Option<Tool>,
        call: &'a ToolCall,
        output: Option<&'a str>,
    },
    Stop {
        agent: &'a str,
        answer: &'a str,
        was_sent_back: bool,
    },
}

impl Occasion<'_> {
    pub fn event(&self) -> HookEvent {
        match self {
            Self::Call { output: None, .. } => HookEvent::PreToolUse,
            Self::Call { output: Some(_), .. } => HookEvent::PostToolUse,
            Self::Stop { .. } => HookEvent::Stop,
        }
    }

    /// The names that a matcher may use. The first is the one that hooks are told.
    pub(super) fn names(&self) -> Vec<String> {
        let names: &[&str] = match self {
            Self::Stop { agent, .. } => &[agent],
            Self::Call { builtin: None, tool, .. } if tool == "Agent" => &["Agent", "Task"],
            Self::Call { tool, call, .. } if call.name == WEB_SEARCH && *tool != call.name => {
                &[tool, "WebSearch", WEB_SEARCH]
            }
            Self::Call { builtin: None, tool, .. } => &[tool],
            Self::Call { builtin: Some(tool), .. } => match tool {
                Tool::Read => &["Read", "read"],
                Tool::Write => &["Write", "write"],
                Tool::Edit => &["Edit", "MultiEdit", "edit"],
                Tool::Bash => &["Bash", "bash"],
                Tool::Grep => &["Grep", "grep"],
                Tool::Find => &["Glob", "find"],
                Tool::Ls => &["LS", "ls"],
                Tool::Job => &["BashOutput", "KillShell", "TaskOutput", "TaskStop", "job"],
                Tool::WebFetch => &["WebFetch", "web_fetch"],
                Tool::TodoWrite => &["TodoWrite", "todo_write"],
                Tool::AskUser => &["AskUserQuestion", "ask_user"],
            },
        };
        names.iter().map(|&name| name.to_owned()).collect()
    }

    /// One input, but for an `edit`: Claude Code's makes one replacement, so hooks are asked about each.
    pub(super) fn inputs(&self, run: &RunHead, workspace: &Workspace) -> Vec<Value> {
        let input = |particular: Value| {
            let mut input = json!({
                "session_id": run.root_id,
                "agent_id": run.id,
                "agent_type": run.agent,
                "transcript_path": "",
                "cwd": workspace.root().to_string_lossy(),
                "permission_mode": "default",
                "hook_event_name": self.event(),
            });
            particular.as_object().into_iter().flatten().for_each(|(key, value)| input[key] = value.clone());
            input
        };
        let (builtin, call, output) = match self {
            Self::Call { builtin, call, output, .. } => (*builtin, call, output),
            Self::Stop { answer, was_sent_back, .. } => {
                return vec![input(json!({ "stop_hook_active": was_sent_back, "last_assistant_message": answer }))];
            }
        };
        let tool_inputs = builtin.map_or_else(|| vec![other_input(call)], |tool| tool_inputs(tool, call, workspace));
        let of_call = |tool_input: Object| {
            let mut about = json!({ "tool_name": self.names()[0], "tool_use_id": call.id });
            if let Some(output) = output {
                about["tool_response"] = tool_response(builtin, tool_input.get("file_path"), output);
            }
            about["tool_input"] = tool_input.into();
            input(about)
        };
        tool_inputs.into_iter().map(of_call).collect()
    }
}

/// The arguments as the tool will understand them, so that no spelling of them gets past a hook.
fn tool_inputs(tool: Tool, call: &ToolCall, workspace: &Workspace) -> Vec<Object> {
    let mut input = Object::new();
    for (name, value) in workspace::tools::plain_args(tool, &call.args) {
        let (name, value) = match (name.as_str(), &value) {
            ("path", Value::String(path)) => {
                let is_file = matches!(tool, Tool::Read | Tool::Write | Tool::Edit);
                (if is_file { "file_path" } else { "path" }, workspace.real_path(path).to_string_lossy().into())
            }
            ("timeout", Value::Number(seconds)) => ("timeout", seconds.as_f64().map(|it| (it * 1000.0) as u64).into()),
            ("ignoreCase", _) => ("-i", value),
            ("limit", _) if tool == Tool::Grep => ("head_limit", value),
            (name, _) => (name, value),
        };
        input.insert(name.into(), value);
    }
    let Some(Value::Array(edits)) = input.remove("edits") else { return vec![input] };
    let with = |edit: &Value| {
        let names = [("old_string", "oldText"), ("new_string", "newText"), ("replace_all", "replaceAll")];
        input.clone().into_iter().chain(names.map(|(theirs, ours)| (theirs.into(), edit[ours].clone()))).collect()
    };
    edits.iter().map(with).collect()
}

/// A call of `Agent` may name its agent in another way, or not at all.
fn other_input(call: &ToolCall) -> Object {
    let given = |name| call.args.get(name)?.as_str().filter(|text| !text.is_empty());
    let mut input = call.args.clone();
    if call.name == "Agent" && given("resume").is_none() {
        let agent = given("subagent_type").or(given("agent")).unwrap_or(DEFAULT_AGENT);
        input.insert("subagent_type".into(), agent.trim().into());
    }
    input
}

fn tool_response(builtin: Option<Tool>, path: Option<&Value>, output: &str) -> Value {
    match builtin {
        Some(Tool::Bash) => json!({ "stdout": output, "stderr": "", "interrupted": false }),
        Some(Tool::Write | Tool::Edit) => json!({ "filePath": path, "success": true }),
        Some(Tool::Read) => json!({ "type": "text", "file": { "filePath": path, "content": output } }),
        _ => output.into(),
    }
}
