//! Writes Messages requests.

use api::{Image, Thinking};
use journal::replay::Replay;

use crate::encoder::{Call, Content, Encoder, Piece, SessionOptions, Turn, drop_trailing_thinking, is_identifier_char};
use crate::json::Writer;
use crate::profile::Style;
use crate::resolved::{MIN_THINKING_BUDGET, Model};

const MAX_CALL_ID_BYTES: usize = 64;
const MESSAGE_END: &str = "]}";

#[derive(Default)]
pub(crate) struct RequestEncoder {
    last_role: Option<&'static str>,
    marks_cache: bool,
}

impl RequestEncoder {
    /// Roles must alternate, so blocks of the same role join the message before.
    fn message(&mut self, out: &mut Writer, role: &'static str, blocks: impl FnOnce(&mut Writer) -> &mut Writer) {
        if self.last_role.replace(role) == Some(role) {
            out.0.truncate(out.0.len() - MESSAGE_END.len());
        } else {
            out.open("{").field("role", role).key("content").open("[");
        }
        blocks(out).raw(MESSAGE_END);
    }
}

impl Encoder for RequestEncoder {
    fn start(&mut self, out: &mut Writer, model: &Model, options: &SessionOptions) {
        self.marks_cache = options.wants_cache();
        write_thinking(out, model, options.thinking);
        // Anthropic otherwise holds an argument back until it is whole, and a long file looks like a stall. Gateways
        // may refuse the field.
        let eager = model.provider().is_at_vendors_host().then_some(true);
        options.write_tools(out, |out, tool| {
            out.object(|out| {
                out.field("name", &tool.name)
                    .field("description", &tool.description)
                    .field("input_schema", &tool.parameters)
                    .optional("eager_input_streaming", eager)
            })
        });
        if let Some(text) = options.system_prompt() {
            let mark = if self.marks_cache { options.cache_mark() } else { "" };
            out.key("system").list(|out| out.typed("text", |out| out.field("text", text).raw(mark)));
        }
        out.key("messages").open("[");
    }

    fn rewind(&mut self) {
        self.last_role = None;
    }

    fn user(&mut self, out: &mut Writer, content: &Content) {
        self.message(out, "user", |out| write_content(out, content));
    }

    fn turn(&mut self, out: &mut Writer, turn: &Turn) {
        let parts = match &turn.replay {
            Some(Replay::Messages(parts)) => &parts[..],
            _ => &[],
        };
        let mut pieces = turn.pieces(parts);
        if turn.calls.is_empty() {
            drop_trailing_thinking(&mut pieces);
        }
        self.message(out, "assistant", |out| out.each(pieces, write_piece));
        if !turn.calls.is_empty() {
            // An error result may hold no image, and nothing may come between results.
            let displaced = turn.calls.iter().filter(|call| call.is_error).flat_map(|call| call.result.images);
            self.message(out, "user", |out| out.each(&turn.calls, write_result).each(displaced, write_image));
        }
    }

    fn takes_call_id(&self, id: &str) -> bool {
        id.len() <= MAX_CALL_ID_BYTES && id.chars().all(is_identifier_char)
    }

    fn marks_cache(&self) -> bool {
        self.marks_cache
    }
}

/// Writes the thinking fields and `max_tokens`, which has to leave room for an answer after the budget.
fn write_thinking(out: &mut Writer, model: &Model, level: Option<Thinking>) {
    let budget = level.filter(|_| model.style() == Style::Budget).map_or(0, budget);
    let cap = model.output_cap().unwrap_or_else(|| model.guessed_cap().max(budget + budget / 2));
    out.field("max_tokens", &cap);
    match (level, model.style()) {
        (Some(Thinking::Off), _) if let Some(kind) = model.word_for_off() => out.key("thinking").typed(kind, |out| out),
        // It thinks anyway, but in a silence that looks like a stall.
        (None, Style::Unasked) if model.takes_thinking() && model.provider().is_at_vendors_host() => adaptive(out),
        (None | Some(Thinking::Off), _) => out,
        (Some(_), Style::Budget) => out.key("thinking").typed("enabled", |out| {
            let budget = budget.min(cap - cap / 4).max(MIN_THINKING_BUDGET);
            out.field("budget_tokens", &budget).field("display", "summarized")
        }),
        (Some(level), _) => adaptive(out).key("output_config").object(|out| out.field("effort", &level)),
    };
}

fn adaptive(out: &mut Writer) -> &mut Writer {
    out.key("thinking").typed("adaptive", |out| out.field("display", "summarized"))
}

fn budget(level: Thinking) -> u64 {
    match level {
        Thinking::Off => 0,
        Thinking::Minimal => MIN_THINKING_BUDGET,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::Xhigh | Thinking::Max => 32_768,
    }
}

fn write_piece<'w>(out: &'w mut Writer, piece: Piece) -> &'w mut Writer {
    match piece {
        Piece::Verbatim(block) => out.value(block),
        Piece::Text { text, .. } => out.typed("text", |out| out.field("text", text)),
        Piece::Call { call, .. } => {
            out.typed("tool_use", |out| out.field("id", &call.id).field("name", &call.name).field("input", &call.args))
        }
    }
}

fn write_result<'w>(out: &'w mut Writer, call: &Call) -> &'w mut Writer {
    out.typed("tool_result", |out| {
        out.field("tool_use_id", &call.id).optional("is_error", call.is_error.then_some(true));
        if call.is_error || call.result.images.is_empty() {
            out.field("content", &call.result.text)
        } else {
            out.key("content").list(|out| write_content(out, &call.result))
        }
    })
}

fn write_content<'w>(out: &'w mut Writer, content: &Content) -> &'w mut Writer {
    out.typed("text", |out| out.field("text", &content.text)).each(content.images, write_image)
}

fn write_image<'w>(out: &'w mut Writer, image: &Image) -> &'w mut Writer {
    out.typed("image", |out| {
        out.key("source").typed("base64", |out| out.field("media_type", &image.media_type).field("data", &image.data))
    })
}
