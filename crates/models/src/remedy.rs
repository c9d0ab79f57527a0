//! Refusals that cannot be predicted, and that a change to the request fixes.

use super::failure::{Failure, FailureKind};

#[derive(Clone, Copy)]
pub(super) enum Remedy {
    /// Do without a field of the object at this JSON pointer.
    LeaveOut { within: &'static str, field: &'static str },
    /// Ask for the least thinking that all take, in place of none.
    ThinkLittle,
    /// Ask for the cache that lasts five minutes.
    ShortenCache,
    /// Send the replies so far as if another model had made them.
    ForgetThinking,
    /// Put a reply between tools' results and a user's message.
    AcknowledgeResults,
    /// Number the calls, in place of the ids that they have.
    PlainCallIds,
}

const NO_EFFORT: Remedy = Remedy::LeaveOut { within: "", field: "reasoning_effort" };

/// By a part of the provider's message that starts a word, in lower case.
const REMEDIES: &[(&str, Remedy)] = &[
    // OpenAI, to an organisation that has not proved who it is.
    ("verified to generate reasoning summaries", Remedy::LeaveOut { within: "/reasoning", field: "summary" }),
    // OpenAI, for a model that does not reason.
    ("encrypted content is not supported", Remedy::LeaveOut { within: "", field: "include" }),
    // Ollama, xAI, Groq and Mistral, likewise.
    ("does not support thinking", NO_EFFORT),
    ("does not support parameter reasoningeffort", NO_EFFORT),
    ("`reasoning_effort` is not supported", NO_EFFORT),
    ("reasoning_effort is not enabled", NO_EFFORT),
    // OpenRouter, for a model that must reason.
    ("reasoning is mandatory", Remedy::ThinkLittle),
    // Mistral, and its models on other servers.
    ("unexpected role 'user' after role 'tool'", Remedy::AcknowledgeResults),
    ("with a length of 9", Remedy::PlainCallIds),
    // Claude up to 4.5, when it takes over from another model between a call and its result.
    ("expected `thinking` or", Remedy::LeaveOut { within: "", field: "thinking" }),
    // Servers that refuse the fields that they do not know.
    ("stream_options", Remedy::LeaveOut { within: "", field: "stream_options" }),
    // Anthropic, OpenAI and Gemini, when the key or the route is no longer the one that the thinking was sealed for.
    ("invalid `signature` in `thinking` block", Remedy::ForgetThinking),
    ("could not be decrypted", Remedy::ForgetThinking),
    ("corrupted thought signature", Remedy::ForgetThinking),
    ("thought signature is not valid", Remedy::ForgetThinking),
    // A gateway or an older model that has only the short cache.
    ("ttl", Remedy::ShortenCache),
];

impl Remedy {
    pub fn of(failure: &Failure) -> Option<Self> {
        let said = (failure.kind == FailureKind::Permanent).then(|| failure.message.to_lowercase())?;
        let says = |words: &str| said.match_indices(words).any(|(at, _)| !said[..at].ends_with(char::is_alphabetic));
        REMEDIES.iter().find_map(|&(complaint, remedy)| says(complaint).then_some(remedy))
    }
}
