//! A host that keeps one run's journal and inbox in memory, and suffers a mishap at some of its commits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use api::{Limits, Outcome, PendingKind, RunId, SandboxMode, Seconds, Usage};
use conversation::{Acted, Settings};
use journal::fixture::head;
use journal::hook::Hook;
use journal::message::{Message, ToolCall, ToolOutput};
use journal::{
    Child, ChildReport, End, GateTerms, Invocation, Letter, LetterId, Mail, Record, Route, Setup, State, Step, Verdict,
    now,
};
use models::{Model, RetryPolicy};
use runtime::{Commit, Delta, Halt, Receipt, Signal};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::watch;
use uuid::Uuid;
use workspace::process::Lease;
use workspace::sandbox::Sandbox;
use workspace::tools::{Workspace, WorkspaceOptions};
use workspace::worktree::{Git, Written};

use crate::agent_loop::{self, Equipment};
use crate::definition::parse_inline;
use crate::{hooks, mcp};

#[derive(Clone, Debug)]
pub enum Mishap {
    Steer {
        interrupt: bool,
    },
    Stop,
    Compact,
    /// The client answers what is pending, and a child ends.
    Reply,
    /// The node dies, with the commit `stored` or not.
    Crash {
        stored: bool,
    },
}

pub struct World {
    model: Model,
    hooks: Vec<Hook>,
    folder: TempDir,
    signals: watch::Sender<Signal>,
    stored: Mutex<Stored>,
}

#[derive(Default)]
struct Stored {
    /// As JSON Lines, so that every step goes through the stored format.
    journal: Vec<u8>,
    inbox: Vec<Letter>,
    mail: LetterId,
    steers: Vec<String>,
    /// By the call that started them.
    children: HashMap<String, Child>,
    live_children: Vec<Child>,
    mishaps: Vec<Option<Mishap>>,
}

impl World {
    pub fn new(model: Model, mishaps: Vec<Option<Mishap>>, has_hooks: bool) -> Self {
        let hook = |matcher, command| json!([{ "matcher": matcher, "hooks": [{ "command": command }] }]);
        let written = json!({
            "PreToolUse": hook("Write|Agent|editor", "! grep -q _2"),
            "PostToolUse": hook("LS|Agent|editor", "exit 2"),
            "Stop": hook("", r#"grep -q '"stop_hook_active":true' || exit 2"#),
        });
        let hooks = if has_hooks { hooks::parse(&written).unwrap().hooks } else { Vec::new() };
        let stored = Mutex::new(Stored { mishaps, ..Stored::default() });
        let world = Self { model, hooks, folder: TempDir::new().unwrap(), signals: watch::Sender::default(), stored };
        world.begin(Vec::new());
        world
    }

    fn begin(&self, inherited: Vec<Message>) {
        let definition = Arc::new(parse_inline("---\ntools: ls, write, edit\nask_tools: edit\n---\n").unwrap());
        let setup = Setup {
            tools: definition
                .tools
                .iter()
                .map(|tool| workspace::tools::spec(*tool, workspace::tools::Wording::Brief))
                .collect(),
            routes: [
                ("Agent".into(), Route::Server),
                ("editor".into(), Route::Client { timeout: Seconds::whole(600) }),
            ]
            .into(),
            // Small enough for a few writes to fill it.
            context_window: 1500,
            ..Setup::new(definition, SandboxMode::Off)
        };
        let mut stored = self.stored();
        let journal = journal::encode(&State::begin(head(), setup, inherited, invocation(!self.hooks.is_empty())).1);
        *stored =
            Stored { journal, mishaps: std::mem::take(&mut stored.mishaps), mail: stored.mail, ..Stored::default() };
    }

    pub fn resume(&self) {
        let record = self.state().record(Step::Invoked(Box::new(invocation(!self.hooks.is_empty()))));
        self.stored().journal.extend(journal::encode(&[record]));
    }

    pub fn fork(&self, at_turn: Option<u32>) {
        let whole = self.state();
        let at = |turn: u32| State::at_turn(whole.head.clone(), &self.journal(), turn.min(whole.status.lifetime_turns));
        self.begin(at_turn.map_or(whole.clone(), |turn| at(turn).unwrap()).conversation());
    }

    pub fn claim(&self) -> (State, LetterId) {
        (self.state(), self.stored().mail)
    }

    pub fn journal(&self) -> Vec<Record> {
        journal::decode(&self.stored().journal).unwrap()
    }

    pub fn steers(&self) -> Vec<String> {
        self.stored().steers.clone()
    }

    pub fn reply(&self) {
        for call in self.state().status.pending_calls {
            let verdict = match call.kind {
                PendingKind::Approval if call.call_id.ends_with('1') => {
                    Verdict::Allow { remember: false, prefix: None }
                }
                _ => Verdict::Result(ToolOutput::ok("from the client")),
            };
            self.post(Mail::Answer { call_id: call.call_id, verdict });
        }
        self.end_a_child();
    }

    fn end_a_child(&self) -> bool {
        let Some(child) = self.stored().live_children.pop() else { return false };
        self.post(Mail::ChildEnded(ChildReport {
            call_id: None,
            child,
            outcome: Outcome::Completed,
            at: now(),
            text: "a child's answer".into(),
        }));
        true
    }

    fn post(&self, mail: Mail) {
        let mut stored = self.stored();
        stored.mail.0 += 1;
        let id = stored.mail;
        stored.inbox.push(Letter { id, mail });
        self.signals.send_modify(|signal| signal.mail = id);
    }

    fn suffer(&self, mishap: &Mishap) {
        match *mishap {
            Mishap::Steer { interrupt } => {
                let message = format!("steer {}", self.stored().mail.0);
                self.stored().steers.push(message.clone());
                self.post(Mail::steer(message, interrupt));
            }
            Mishap::Stop => self.post(Mail::Stop(End::plain(Outcome::Cancelled))),
            Mishap::Compact => self.post(Mail::Compact),
            Mishap::Reply => self.reply(),
            Mishap::Crash { .. } => {}
        }
    }

    fn state(&self) -> State {
        State::replay(Arc::new(head()), &self.journal()).unwrap()
    }

    fn stored(&self) -> MutexGuard<'_, Stored> {
        self.stored.lock().unwrap()
    }
}

fn invocation(has_checks: bool) -> Invocation {
    let hour = Seconds::whole(3600);
    let limits = Limits {
        max_turns: 8,
        wrap_up_turns: 2,
        max_duration_s: hour,
        queue_timeout_s: hour,
        max_tokens: u64::MAX,
        max_cost_usd: None,
    };
    let gate = has_checks.then(|| GateTerms { commands: vec!["rm gated || ! touch gated".into()], repairs: 1 });
    Invocation { gate, ..Invocation::new("Go.".into(), limits, true) }
}

impl runtime::Host for World {
    fn node(&self) -> Uuid {
        Uuid::nil()
    }

    fn signals(&self) -> watch::Receiver<Signal> {
        self.signals.subscribe()
    }

    fn quiet_after(&self) -> Duration {
        Duration::from_secs(60)
    }

    async fn commit(&self, Commit { records, status, taken, release }: Commit) -> Result<Receipt, Halt> {
        let mishap = self.stored().mishaps.pop().flatten();
        mishap.iter().for_each(|mishap| self.suffer(mishap));
        let mail = self.stored().mail;
        if !matches!(mishap, Some(Mishap::Crash { stored: false }))
            && release.is_none_or(|release| release.seen >= mail)
        {
            self.stored().journal.extend(journal::encode(&records));
            self.stored().inbox.retain(|letter| !taken.contains(&letter.id) && status.outcome.is_none());
            let state = self.state();
            assert_eq!(state.status, status, "the fold of the journal is what the driver holds");
            super::check_history(&state);
        }
        match mishap {
            Some(Mishap::Crash { .. }) => Err(Halt::Fenced),
            _ => Ok(Receipt { mail, ..Receipt::default() }),
        }
    }

    async fn letters(&self, seen: LetterId) -> Result<Vec<Letter>, Halt> {
        Ok(self.stored().inbox.iter().filter(|letter| letter.id > seen).cloned().collect())
    }

    async fn more_idle_time(&self, _: &State) -> Result<Option<Duration>, Halt> {
        Ok(None)
    }

    async fn stop_descendants(&self) -> Result<bool, Halt> {
        while self.end_a_child() {}
        Ok(false)
    }

    fn show(&self, _: Delta) {}
}

impl agent_loop::Host for World {
    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy {
            attempts: Some(3),
            base: Duration::ZERO,
            patience: Duration::from_secs(3600),
            has_fallback: false,
        }
    }

    fn hooks(&self) -> &[Hook] {
        &self.hooks
    }

    async fn equip(&self, _: &State) -> Result<Equipment, End> {
        let (root, lease) = (self.folder.path().canonicalize().unwrap().join("work"), Lease::forever());
        std::fs::create_dir_all(&root).unwrap();
        let policy =
            Sandbox::new(Default::default(), &root.join("home")).policy(SandboxMode::Off, &root, Default::default());
        let mcp = mcp::Servers::new(Default::default(), Duration::ZERO)
            .session(mcp::SessionOptions { cwd: root.clone(), lease: lease.clone() });
        let options = WorkspaceOptions {
            run: head().id,
            top: root.clone(),
            checkpoints: workspace::checkpoints::Store::new(&root.with_file_name("home"), u64::MAX),
            root,
            policy,
            env: Default::default(),
            secrets: Default::default(),
            lease,
        };
        Ok(Equipment { model: self.model.clone(), workspace: Workspace::new(options), mcp })
    }

    fn model(&self, _: &str) -> Option<Model> {
        Some(self.model.clone())
    }
}

impl conversation::Host for World {
    fn settings(&self) -> Settings {
        let hour = Duration::from_secs(3600);
        Settings {
            model_idle: hour,
            approval_timeout: hour,
            park_after: hour,
            partial_after: hour,
            straggler_after: hour,
        }
    }

    fn cost(&self, _: &State, usage: &Usage) -> Option<f64> {
        self.model.cost(usage, None)
    }

    fn git(&self) -> Option<(&Git, Lease)> {
        None
    }

    async fn workspace(&self, state: &State) -> Result<Workspace, End> {
        agent_loop::Host::equip(self, state).await.map(|equipment| equipment.workspace)
    }

    async fn act(&self, _: &State, call: &ToolCall) -> Result<Acted, Halt> {
        let Stored { children, live_children, .. } = &mut *self.stored();
        let child = *children.entry(call.id.clone()).or_insert_with(|| {
            let child = Child { run: RunId::generate(), invocation: 1 };
            live_children.push(child);
            child
        });
        Ok(Acted::Delegated { child, background: call.args.contains_key("run_in_background") })
    }

    async fn written(&self) -> Result<Written, String> {
        Err("this run has no worktree".into())
    }

    fn publish(&self) -> impl futures_util::Stream<Item = api::Result<Step>> {
        futures_util::stream::empty()
    }

    async fn export_transcript(&self, _: &State, _: &str) -> Result<(), String> {
        Err("this run has no `session_dir`".into())
    }
}
