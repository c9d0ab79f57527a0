//! What a program is told: whatever the history holds that it does not know.

use api::Image;
use api::text::{head, tail};
use journal::State;
use journal::message::Message;

/// Of a transcript. A smaller window takes a byte for each of its tokens, which fills about a quarter of it.
const MAX_RETOLD_BYTES: u64 = 256 << 10;

pub const RESTARTED: &str = "You were interrupted and have been started again. Whatever you had running has been ended. \
    A call that was cut off may have done some or all of its work, so check before you repeat it. Go on with your task.";

#[derive(Clone, Copy)]
pub enum Knows {
    /// Its session is new.
    Nothing,
    /// It may lack the results of its latest calls.
    ItsSession,
    /// So many messages of the history, and all that it has said since.
    UpTo(usize),
}

pub fn compose(state: &State, knows: Knows) -> (String, Vec<&Image>) {
    let history = &state.history[..];
    let new_from = history.iter().rposition(|message| !matches!(message, Message::User { .. })).map_or(0, |at| at + 1);
    let (earlier, new) = history.split_at(new_from);
    let retold = |title, messages| retell(title, messages, state.context_window.min(MAX_RETOLD_BYTES) as usize);
    let (mut parts, new) = match knows {
        Knows::Nothing => {
            let system = Some(&state.setup.system).filter(|system| !system.is_empty());
            let system = system.map(|system| format!("<instructions>\n{system}\n</instructions>"));
            (system.into_iter().chain(retold("This is your conversation so far.", earlier)).collect(), new)
        }
        Knows::ItsSession => {
            let reply_at = earlier.iter().rposition(|message| matches!(message, Message::Assistant(_))).unwrap_or(0);
            let calls = Some(&earlier[reply_at..]).filter(|turn| turn.len() > 1).unwrap_or_default();
            (Vec::from_iter(retold("This is what came of your latest calls, whatever else you were told.", calls)), new)
        }
        Knows::UpTo(known) => (Vec::new(), &history[known.max(new_from)..]),
    };
    let texts = new
        .iter()
        .filter_map(|message| if let Message::User { text, .. } = message { Some(text.clone()) } else { None });
    match new {
        // It may have acted on these without a word, so they must not read as a new order.
        [asked @ .., Message::User { text, .. }] if text == RESTARTED => {
            parts.extend(retold("This is what you had been asked.", asked).into_iter().chain([text.clone()]));
        }
        _ => parts.extend(texts),
    }
    // The images of an earlier invocation may be why that has failed.
    let of_invocation = &history[state.instructions.prompt.unwrap_or(0).max(history.len() - new.len())..];
    let images = of_invocation
        .iter()
        .flat_map(|message| if let Message::User { images, .. } = message { &images[..] } else { &[] });
    let text = parts.join("\n\n");
    // The program would take it for one of its own commands.
    (if text.trim_start().starts_with('/') { format!("The user says:\n{text}") } else { text }, images.collect())
}

/// The start has the task, and the end has where it stands.
fn retell(title: &str, messages: &[Message], max_bytes: usize) -> Option<String> {
    let mut text = messages.iter().map(Message::to_text).collect::<Vec<_>>().join("\n\n");
    if text.len() > max_bytes {
        text = format!(
            "{}\n\n[A part is left out here.]\n\n{}",
            head(&text, max_bytes / 4),
            tail(&text, max_bytes / 4 * 3)
        );
    }
    (!text.is_empty()).then(|| format!("{title}\n<transcript>\n{text}\n</transcript>"))
}
