//! Reaching runs and agents by `@handle`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use api::operations::{ListMentions, Operation, PostMention};
use api::text::one_line;
use api::{
    Code, Mention, MentionAction, MentionMode, MentionQuery, Mentioned, Page, Phase, Result, Resume, Run, RunId,
    SendMention, Spawn,
};
use journal::Mail;
use journal::definition::Definition;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::agents::Agents;
use super::paging::{Limit, cursor};
use super::plan::{Origin, Planner, handle_of};
use super::runs::Launcher;
use super::{Caller, Handle, refuse_new_work, require_agent};
use crate::store::{MentionKey, Once, Position, Store, Stored, StoredRun};

const LABEL_CHARS: usize = 120;

/// Steers, resumes or starts whatever a handle stands for.
#[derive(Clone)]
pub struct Mentions {
    pub(super) store: Store,
    pub(super) access: Access,
    pub(super) agents: Agents,
    pub(super) planner: Planner,
    pub(super) launcher: Launcher,
    pub(super) draining: CancellationToken,
}

/// A row's place in the list.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Run(MentionKey),
    Agent(String),
}

/// What a repeat of a mention is told. A spawn's is in the form in which the store keeps any new run's.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Memo {
    Spawned([RunId; 1]),
    Reached { action: MentionAction, run: RunId },
}

impl Handle<ListMentions> for Mentions {
    async fn handle(&self, caller: &Caller, query: MentionQuery) -> Result<Page<Mention>> {
        let limit = Limit::new(query.limit)?;
        let after = cursor(query.cursor.as_deref())?.unwrap_or(Key::Run(MentionKey::default()));
        let mut agents = self.agents_by_handle(caller, query.cwd).await?;
        let prefix = query.prefix.unwrap_or_default().trim().trim_start_matches('@').to_ascii_lowercase();
        if !prefix.chars().all(is_in_handles) {
            return Ok(Page::whole(Vec::new()));
        }

        let mut rows = Vec::new();
        if let Key::Run(after) = after {
            let runs = self.store.mentionable_runs(caller.scope_id(), &prefix, after, limit.to_fetch()).await?;
            rows.extend(runs.into_iter().map(|(key, stored)| (Key::Run(key), run_row(stored.run))));
        }
        agents.retain(|handle, _| handle.starts_with(&prefix) && Key::Agent(handle.clone()) > after);
        let handles: Vec<_> = agents.keys().map(String::as_str).collect();
        for held in self.store.held_names(caller.scope_id(), &handles).await? {
            agents.remove(&held);
        }
        rows.extend(agents.into_iter().map(|(handle, agent)| (Key::Agent(handle.clone()), agent_row(handle, &agent))));
        let next_cursor = limit.cut(&mut rows, |(key, _)| key.clone());
        Ok(Page { items: rows.into_iter().map(|(_, row)| row).collect(), next_cursor })
    }
}

impl Handle<PostMention> for Mentions {
    async fn handle(&self, caller: &Caller, mut mention: SendMention) -> Result<Mentioned> {
        let once = caller.once(PostMention::SPEC.method, mention.idempotency_key.take(), &mention)?;
        // Each write is refused when the run has ended or been resumed since it was read, and the choice is made anew.
        loop {
            if let Some(memo) = self.store.recall(once.as_ref()).await? {
                let (action, run) = match memo {
                    Memo::Spawned([run]) => (MentionAction::Spawn, run),
                    Memo::Reached { action, run } => (action, run),
                };
                return Ok(done(action, Some(self.store.reread(run).await?.run)));
            }
            let Some((handle, message)) = parse(&mention.text) else { return Ok(done(MentionAction::None, None)) };
            let attempt = match self.access.find_named(caller, &handle).await? {
                Some(stored) => self.reach(caller, stored, message, once).await?,
                None => self.start(caller, &handle, message, &mention, once).await?,
            };
            if let Stored::Done(mentioned) = attempt {
                return Ok(mentioned);
            }
        }
    }
}

impl Mentions {
    /// Steers a live run, and resumes any other.
    async fn reach(
        &self,
        caller: &Caller,
        stored: StoredRun,
        message: &str,
        once: Option<Once>,
    ) -> Result<Stored<Mentioned>> {
        require_agent(&stored.run.head)?;
        let action = action_on(&stored.run);
        let memo = Memo::Reached { action, run: stored.run.head.id };
        let run = if action == MentionAction::Steer {
            let mail = Mail::steer(message, false);
            self.store.post(&stored, &mail, once.into(), &memo).await?.map(|()| stored.run)
        } else {
            refuse_new_work(&self.draining, None)?;
            let resume = Resume { prompt: message.into(), ..Resume::default() };
            let planned = self.launcher.plan_resume(caller, &stored, &resume, true).await?;
            self.store.reopen_run(planned, stored.epoch, once.into(), &memo).await?
        };
        Ok(run.map(|run| done(action, Some(run))))
    }

    /// Starts the agent that would get `handle`, if there is one, or leaves that to the caller's model.
    async fn start(
        &self,
        caller: &Caller,
        handle: &str,
        message: &str,
        SendMention { cwd, model, context, mode, .. }: &SendMention,
        once: Option<Once>,
    ) -> Result<Stored<Mentioned>> {
        let Some(agent) = self.agents_by_handle(caller, cwd.clone()).await?.remove(handle) else {
            return match self.agents.find(caller, cwd.clone(), handle.into()).await {
                Err(broken) if broken.code == Code::InvalidAgent => Err(broken),
                _ => Ok(Stored::Done(done(MentionAction::None, None))),
            };
        };
        if *mode == Some(MentionMode::Model) {
            let reminder = format!(
                "The user's message mentions @{handle}, and is meant for that agent. Start it with the Agent tool \
                 (subagent_type {:?}), and put all the context that it needs in its prompt.",
                agent.name
            );
            return Ok(Stored::Done(Mentioned { reminder: Some(reminder), ..done(MentionAction::Delegate, None) }));
        }
        refuse_new_work(&self.draining, None)?;
        let spawn = Spawn {
            prompt: message.into(),
            agent: Some(agent.name.clone()),
            cwd: cwd.clone(),
            model: model.clone(),
            context: context.clone().filter(|_| agent.inherit_context == Some(true)),
            ..Spawn::default()
        };
        let planned = self.planner.plan(caller, spawn, Origin::Client { background: true }, None).await?;
        let runs = self.store.create_runs(vec![planned], false, once.into()).await?;
        Ok(runs.map(|mut runs| done(MentionAction::Spawn, runs.pop())))
    }

    /// Where several agents' names give one handle, the one that is spelled like it has it, or else the first.
    async fn agents_by_handle(
        &self,
        caller: &Caller,
        cwd: Option<String>,
    ) -> Result<BTreeMap<String, Arc<Definition>>> {
        let mut agents = BTreeMap::new();
        for agent in self.agents.agents_in(caller, cwd).await?.agents {
            let handle = handle_of(&agent);
            if agent.name.eq_ignore_ascii_case(&handle) || !agents.contains_key(&handle) {
                agents.insert(handle, agent);
            }
        }
        Ok(agents)
    }
}

/// The handle that `text` starts with, and the message for it. A path or an address is no handle.
fn parse(text: &str) -> Option<(String, &str)> {
    let (word, message) = text.trim().strip_prefix('@')?.split_once(char::is_whitespace)?;
    let handle = word.strip_suffix([',', ':']).unwrap_or(word).to_ascii_lowercase();
    (!handle.is_empty() && handle.chars().all(is_in_handles)).then(|| (handle, message.trim_start()))
}

fn is_in_handles(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '_' | '-')
}

fn action_on(run: &Run) -> MentionAction {
    if run.status.phase == Phase::Terminal { MentionAction::Resume } else { MentionAction::Steer }
}

fn done(action: MentionAction, run: Option<Run>) -> Mentioned {
    Mentioned { action, run, reminder: None }
}

fn run_row(run: Run) -> Mention {
    let (action, head) = (action_on(&run), run.head);
    let label = label(&head.display_name, Some(&head.description));
    let handle = head.alias.or(head.handle).unwrap_or_default();
    Mention { handle, action, label, agent: head.agent, run_id: Some(head.id) }
}

fn agent_row(handle: String, agent: &Definition) -> Mention {
    let label = label(agent.display_name.as_ref().unwrap_or(&agent.name), agent.description.as_deref());
    Mention { handle, action: MentionAction::Spawn, label, agent: agent.name.clone(), run_id: None }
}

fn label(name: &str, description: Option<&str>) -> String {
    one_line(&description.map_or_else(|| name.into(), |description| format!("{name}: {description}")), LABEL_CHARS)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(MentionKey { rank, position }) => write!(f, "{rank}.{}", position.0),
            Self::Agent(handle) => write!(f, "agent.{handle}"),
        }
    }
}

impl FromStr for Key {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('.').unwrap_or_default() {
            ("agent", handle) => Ok(Self::Agent(handle.into())),
            (rank, position) => {
                Ok(Self::Run(MentionKey { rank: rank.parse()?, position: Position(position.parse()?) }))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_mention_keeps_its_message_whole(
            handle in "[a-cA-C0-9_-]{1,8}", gap in "[,:]?[ \n\u{a0}]{1,3}", message in "[@é][@a \n\0🙂]{0,9}[.日]",
        ) {
            let text = format!(" @{handle}{gap}{message}\n");
            prop_assert_eq!(parse(&text), Some((handle.to_lowercase(), message.as_str())));
        }

        #[test]
        fn a_path_or_an_address_is_not_a_mention(text in "(@[a-c]{0,3}[/.@é][a-c]{0,3}|[a-c]{1,3} ?@[a-c]{1,3}) hello|@[a-c]{0,3} *") {
            prop_assert_eq!(parse(&text), None);
        }
    }
}
