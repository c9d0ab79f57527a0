//! One conversation with one model.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use api::{Thinking, Usage};
use journal::estimate::{estimate_tokens, tokens_in};
use journal::message::{Message, Reply, ToolSpec};
use reqwest::header::HeaderMap;

use super::config::Protocol;
use super::draft::{Decoder, Draft, OnDelta};
use super::encoder::{Encoder, SessionOptions};
use super::failure::Failure;
use super::meter::Meter;
use super::remedy::Remedy;
use super::renames::Renames;
use super::request::Request;
use super::resolved::Model;
use super::stream::{Reader, Watchdog, read_error};
use super::vendor::Quirk;
use super::window::WindowGuard;
use super::{chat, messages, responses};
use crate::schema;

static NO_HEADERS: LazyLock<HeaderMap> = LazyLock::new(HeaderMap::new);

/// It keeps each message's encoding, so the history may only grow from call to call.
pub struct Session {
    model: Model,
    pub(super) request: Request,
    idle: Duration,
    /// An estimate for the system prompt and the tools.
    preamble_tokens: u64,
    /// The latest attempt, from its status of 200 until it succeeds, with an estimate of its input.
    unsettled: Option<(Meter, u64)>,
    window: WindowGuard,
}

impl Session {
    pub fn new(model: Model, options: SessionOptions) -> Self {
        let thinking = options.thinking.or(model.must_not_think().then_some(Thinking::Off));
        let mut tools = tools_for(&model, options.tools);
        let may_be_claude = model.is_claude() || model.provider().protocol == Protocol::Messages;
        let renames = if may_be_claude { Renames::apply(&mut tools) } else { Renames::default() };
        let options = SessionOptions {
            tools: &tools,
            thinking: thinking.and_then(|level| model.thinking(level)),
            service_tier: options.service_tier.and_then(|tier| model.service_tier(tier)),
            ..options
        };
        let request = Request::new(encoder(&model), &model, &options, renames);
        Self {
            preamble_tokens: tokens_in(request.len()),
            model,
            request,
            idle: options.idle,
            unsettled: None,
            window: WindowGuard::default(),
        }
    }

    /// Makes one attempt at the next reply, for which the caller holds a [`super::Ticket`]. Dropping the future cancels it.
    pub async fn ask(&mut self, history: &[Message], on_delta: OnDelta<'_>) -> Result<Reply, Failure> {
        self.unsettled = None;
        loop {
            match self.attempt(history, on_delta).await {
                Ok(mut reply) => {
                    reply.calls.iter_mut().for_each(|call| self.request.renames.restore(call));
                    return Ok(Reply { model: self.model.id().to_owned(), usage: self.settle(), ..reply });
                }
                Err(failure) if self.cure(&failure) => {}
                Err(failure) => return Err(self.model.provider().present(failure)),
            }
        }
    }

    /// What the latest [`Self::ask`] has cost if it failed or was dropped. Taking it resets it.
    pub fn take_wasted(&mut self) -> Usage {
        let usage = self.settle();
        // Until its first bill there is nothing to estimate from, and an unknown cost would spend every limit.
        Usage { cost_usd: usage.cost_usd.or(self.model.is_billed().then_some(0.0)), ..usage }
    }

    async fn attempt(&mut self, history: &[Message], on_delta: OnDelta<'_>) -> Result<Reply, Failure> {
        let provider = self.model.provider();
        let expected = self.window.before(&self.model, self.preamble_tokens, history)?;
        let body = self.request.body(&self.model, history);
        let mut watchdog = Watchdog::new(self.idle);
        let mut response = watchdog.guard(provider.post(body, &NO_HEADERS)).await??;
        if !response.status().is_success() {
            return Err(Box::pin(read_error(&mut response)).await);
        }
        let (meter, _) = self.unsettled.insert((Meter::default(), self.preamble_tokens + estimate_tokens(history)));
        let reader = Reader::new(decoder(&self.model), Draft::new(meter, on_delta));
        let reply = reader.read(&mut response, &mut watchdog).await?;
        expected.map_or(Ok(()), |expected| self.window.after(expected, &meter.reported))?;
        Ok(reply)
    }

    /// The request is fixed and sent again only if no stream began, since then nothing was shown or billed.
    fn cure(&mut self, failure: &Failure) -> bool {
        let is_cured = self.unsettled.is_none() && Remedy::of(failure).is_some_and(|remedy| self.request.apply(remedy));
        if is_cured {
            let error = self.model.provider().present(failure.clone()).message;
            tracing::warn!(error, "a model call is made again without what was refused");
        }
        is_cured
    }

    fn settle(&mut self) -> Usage {
        let Some((meter, input_estimate)) = self.unsettled.take() else { return Usage::default() };
        meter.priced(&self.model, input_estimate, self.request.asks_for_long_cache())
    }
}

fn tools_for<'a>(model: &Model, tools: &'a [ToolSpec]) -> Cow<'a, [ToolSpec]> {
    if !model.has(Quirk::SpelledSchemas) {
        return tools.into();
    }
    tools.iter().map(|tool| ToolSpec { parameters: schema::spelled_out(&tool.parameters), ..tool.clone() }).collect()
}

fn encoder(model: &Model) -> Box<dyn Encoder> {
    match model.provider().protocol {
        Protocol::Chat => Box::new(chat::RequestEncoder::new(model)),
        Protocol::Responses => Box::new(responses::RequestEncoder),
        Protocol::Messages => Box::<messages::RequestEncoder>::default(),
    }
}

pub(super) fn decoder(model: &Model) -> Box<dyn Decoder> {
    match model.provider().protocol {
        Protocol::Chat => Box::<chat::StreamDecoder>::default(),
        Protocol::Responses => Box::new(responses::StreamDecoder::new(model)),
        Protocol::Messages => Box::<messages::StreamDecoder>::default(),
    }
}
