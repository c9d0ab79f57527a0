//! The `ask_user` tool.

use std::time::Duration;

use api::{Object, PendingCall, PendingKind};
use conversation::results::finished;
use journal::args::{Args, wrong};
use journal::message::ToolOutput;
use journal::{OpenCall, State, Step, now};
use serde_json::Value;

const MAX_QUESTION_BYTES: usize = 8000;
const MAX_OPTIONS: usize = 10;
const MAX_OPTION_BYTES: usize = 500;

/// The call waits in the journal, as a request for approval does. Its result is the user's answer.
pub(super) fn ask_user(state: &State, open: &OpenCall, patience: Duration) -> Step {
    let args = match state.setup.definition.never_asks {
        true => Err("Your agent's definition lets nobody be asked. Decide for yourself, and say so.".to_owned()),
        false => plain_question(Args(&open.call.args)),
    };
    let asked = |args| {
        let (call_id, tool) = (open.call.id.clone(), open.call.name.clone());
        let call = PendingCall {
            call_id,
            kind: PendingKind::Question,
            tool,
            args,
            patch: None,
            hosts: Vec::new(),
            prefix: None,
        };
        Step::Asked { call: Box::new(call), until: now() + patience, replaces: None }
    };
    args.map_or_else(|mistake| finished(open, ToolOutput::error(mistake)), asked)
}

/// `{question, options}`, however the model wrote them, so that clients need to know only that shape.
fn plain_question(args: Args) -> Result<Object, String> {
    // Claude Code's tool takes a list.
    let listed = args.list("questions", MAX_OPTIONS)?.unwrap_or_default();
    let args = match &listed[..] {
        [] => args,
        [Value::Object(only)] => Args(only),
        _ => return Err("Ask one `question` in each call. A reply can hold several calls.".to_owned()),
    };
    let question = args.text("question")?.trim();
    if question.is_empty() || question.len() > MAX_QUESTION_BYTES {
        return Err(format!("The argument `question` must have 1 to {MAX_QUESTION_BYTES} bytes."));
    }
    let options = args.list("options", MAX_OPTIONS)?.unwrap_or_default();
    let options = options.iter().map(label_of).collect::<Result<Vec<_>, _>>()?;
    Ok(Object::from_iter([("question".into(), question.into()), ("options".into(), options.into())]))
}

fn label_of(option: &Value) -> Result<String, String> {
    let parts: Vec<_> =
        [option, &option["label"], &option["description"]].into_iter().filter_map(Value::as_str).collect();
    let label = Some(parts.join(": ")).filter(|label| !label.trim().is_empty() && label.len() <= MAX_OPTION_BYTES);
    label.ok_or_else(|| wrong("options", &format!("a list of texts of 1 to {MAX_OPTION_BYTES} bytes"), option))
}
