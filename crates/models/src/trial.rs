//! Proves that a model can drive an agent, with a real conversation of two turns in which it thinks and calls a tool.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use api::CheckTopic::Model as Topic;
use api::text::one_line;
use api::{Check, DeltaKind, Thinking, Usage};
use journal::message::{Finish, Message, Reply, ToolOutput, ToolSpec};
use serde_json::json;

use super::catalog::Catalog;
use super::checkup::fix_for;
use super::encoder::SessionOptions;
use super::failure::Failure;
use super::resolved::Model;
use super::retry::RetryPolicy;
use super::schema;
use super::session::Session;
use super::ticket::Ticket;

const SYSTEM: &str = "You read files with the read tool and answer briefly.";
const TASK: &str = "Use the read tool to read note.txt, then tell me the secret word in it.";
const SECRET: &str = "marmalade";
const IDLE: Duration = Duration::from_secs(120);
/// As brief as for a run that has another model to turn to.
const RETRIES: RetryPolicy =
    RetryPolicy { attempts: None, base: Duration::from_millis(250), patience: IDLE, has_fallback: true };
const QUOTED_CHARS: usize = 120;
const NEEDS_TOOLS: &str = "Choose a model that can call tools. A local server may need that turned on, as by `--jinja`";

impl Catalog {
    /// The provider charges for the calls.
    pub async fn try_model(&self, name: &str) -> Vec<Check> {
        let model = match self.resolve(name) {
            Ok(model) => model,
            Err(error) => return vec![Topic.failed(error.detail, "`subagentd models` lists the known ones")],
        };
        model.learn_window(IDLE).await;
        let mut trial = Trial::new(model);
        let failure = trial.converse().await.err();
        let Trial { mut checks, used, model, .. } = trial;
        checks.extend(failure);
        checks.push(match used.cost_usd {
            Some(_) => Topic.ok(format!("in all: {}", describe(&used))),
            None => Topic.warning(
                format!("in all: {}", describe(&used)),
                format!("For limits on cost, set `price` under [models.{:?}] in config.toml", model.id()),
            ),
        });
        checks
    }
}

struct Trial {
    model: Model,
    thinking: Option<Thinking>,
    session: Session,
    history: Vec<Message>,
    used: Usage,
    thought_bytes: AtomicUsize,
    checks: Vec<Check>,
}

impl Trial {
    fn new(model: Model) -> Self {
        let parameters =
            json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] });
        let read =
            ToolSpec { name: "read".into(), description: "Read a file.".into(), parameters: schema::raw(&parameters) };
        let thinking = model.thinking(Thinking::Low);
        let options = SessionOptions {
            system: SYSTEM,
            tools: &[read],
            thinking,
            service_tier: None,
            cache_key: "subagentd-doctor",
            may_wait_long: false,
            idle: IDLE,
        };
        let (origin, window) = (model.provider().origin(), model.context_window());
        Self {
            checks: vec![Topic.ok(format!("{} at {origin}, with a window of {window} tokens", model.id()))],
            session: Session::new(model.clone(), options),
            history: vec![Message::user(TASK)],
            used: Usage::default(),
            thought_bytes: AtomicUsize::new(0),
            thinking,
            model,
        }
    }

    /// The error is the step that failed.
    async fn converse(&mut self) -> Result<(), Check> {
        let (mut reply, facts) = self.ask(1).await?;
        let fault = match reply.calls.first() {
            _ if reply.finish == Finish::CutShort => Some("its reply was cut off".into()),
            None => Some(format!("it called no tool, and said {}", quote(&reply))),
            Some(call) if call.name != "read" => Some(format!("it called {:?}", one_line(&call.name, QUOTED_CHARS))),
            Some(call) => call.malformed.as_ref().map(|fault| format!("its call's arguments are malformed: {fault}")),
        };
        if let Some(fault) = fault {
            return Err(Topic.failed(format!("turn 1: {fault} ({facts})"), NEEDS_TOOLS));
        }
        self.checks.push(Topic.ok(format!("turn 1: it called the tool ({facts})")));

        let (has_replay, mut results) = (reply.replay.is_some(), Vec::new());
        for (call, number) in reply.calls.iter_mut().zip(1..) {
            call.id = format!("call_1_{number}");
            results.push(Message::Tool(call.result(ToolOutput::ok(format!("The secret word is {SECRET}.")))));
        }
        self.history.extend([Message::Assistant(reply)].into_iter().chain(results));
        let (answer, facts) = self.ask(2).await?;
        self.checks.push(match answer.text.to_lowercase().contains(SECRET) {
            true => Topic.ok(format!("turn 2: it answered from the tool's result ({facts})")),
            false => Topic.warning(
                format!("turn 2: it took the tool's result, but said {} ({facts})", quote(&answer)),
                "The protocol works. The model may be too weak for an agent",
            ),
        });
        self.checks.push(self.on_thinking(has_replay));
        Ok(())
    }

    /// The next reply, and what it took.
    async fn ask(&mut self, turn: u32) -> Result<(Reply, String), Check> {
        let started_at = Instant::now();
        let (reply, attempts) = match self.attempt_until_done().await {
            Ok(done) => done,
            Err(failure) => {
                return Err(Topic.failed(format!("turn {turn}: {failure}"), fix_for(self.model.provider(), &failure)));
            }
        };
        let retried = if attempts > 1 { format!(", at attempt {attempts}") } else { String::new() };
        let facts = format!("{:.1} s{retried}, {}", started_at.elapsed().as_secs_f64(), describe(&reply.usage));
        Ok((reply, facts))
    }

    /// A failure that a run would outlast, such as a stale connection, is no fault of the set-up.
    async fn attempt_until_done(&mut self) -> Result<(Reply, u32), Failure> {
        let on_delta = |kind, text: &str| {
            if kind == Some(DeltaKind::Thinking) {
                self.thought_bytes.fetch_add(text.len(), Relaxed);
            }
        };
        let (mut ticket, mut attempt) = (Ticket::new(self.model.clone(), RETRIES), 1);
        loop {
            ticket.wait().await?;
            match self.session.ask(&self.history, &on_delta).await {
                Ok(reply) => {
                    ticket.note_served();
                    self.used += reply.usage;
                    return Ok((reply, attempt));
                }
                Err(failure) => {
                    self.used += self.session.take_wasted();
                    ticket.fail(failure, attempt)?;
                }
            }
            attempt += 1;
        }
    }

    fn on_thinking(&self, has_replay: bool) -> Check {
        let Some(level) = self.thinking else { return Topic.ok("thinking: it takes no level") };
        let replayed = if has_replay { ", and what it wants back was accepted" } else { "" };
        Topic.ok(match self.thought_bytes.load(Relaxed) {
            0 => format!("thinking: it showed none at the level {level}{replayed}"),
            bytes => format!("thinking: it showed {bytes} bytes at the level {level}{replayed}"),
        })
    }
}

fn quote(reply: &Reply) -> String {
    format!("{:?}", one_line(&reply.text, QUOTED_CHARS))
}

fn describe(usage: &Usage) -> String {
    let cost = usage.cost_usd.map_or("cost unknown".into(), |cost| format!("cost ${cost:.6}"));
    let about = if usage.estimated { "about " } else { "" };
    format!("{about}{} tokens in and {} out, {cost}", usage.context() - usage.output, usage.output)
}
