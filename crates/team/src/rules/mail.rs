//! Sending and delivering messages, and the guards that end a conversation which goes in circles.

use std::collections::VecDeque;

use api::{Code, EventBody, MessageKind, Outcome, Relation, Result, RunId, TeamMessage};
use base64::Engine;
use journal::{Child, now};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Change, Roster, Seat};

const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// What may wait for one run.
const MAX_MAILBOX_MESSAGES: usize = 1000;
const MAX_MAILBOX_BYTES: usize = 4 << 20;

/// A run that takes one message per invocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mailbox {
    pub run: RunId,
    /// The team has started an invocation, and not yet heard of its end.
    pub busy: bool,
    /// The latest invocation whose end has been dealt with.
    pub settled: u32,
    /// The message that it is working from. A first task is none.
    working: Option<Link>,
    pub(super) waiting: VecDeque<Unread>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unread {
    chain: Uuid,
    pub(super) message: TeamMessage,
    /// The length of the text, once that has been stored apart.
    #[serde(default)]
    pub(super) bytes: usize,
}

impl Unread {
    pub(super) fn text_bytes(&self) -> usize {
        self.bytes.max(self.message.text.len())
    }
}

/// A member's latest message to one teammate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Said {
    pub to: RunId,
    sha256: String,
}

/// A place in a chain of messages.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Link {
    chain: Uuid,
    hop: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Exchange {
    chain: Uuid,
    from: RunId,
    to: RunId,
}

impl Mailbox {
    /// Of a run that is in its first invocation.
    pub(super) fn new(run: RunId) -> Self {
        Self { run, busy: true, settled: 0, working: None, waiting: VecDeque::new() }
    }

    pub(super) fn has_mail(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn is_full(&self) -> bool {
        let bytes: usize = self.waiting.iter().map(Unread::text_bytes).sum();
        self.waiting.len() >= MAX_MAILBOX_MESSAGES || bytes >= MAX_MAILBOX_BYTES
    }
}

impl Roster {
    /// The idle runs whose mail is to be delivered now, the one with the oldest message first.
    pub fn due(&self) -> Vec<&Mailbox> {
        let mut due: Vec<_> = self.mailboxes().filter(|it| !self.paused && !it.busy && it.has_mail()).collect();
        due.sort_by_key(|mailbox| mailbox.waiting.front().map(|unread| unread.message.at));
        due
    }

    fn mailboxes(&self) -> impl Iterator<Item = &Mailbox> {
        self.leader.iter().chain(self.members.iter().map(|member| &member.mailbox))
    }

    pub(super) fn mailboxes_mut(&mut self) -> impl Iterator<Item = &mut Mailbox> {
        self.leader.iter_mut().chain(self.members.iter_mut().map(|member| &mut member.mailbox))
    }

    fn mailbox(&mut self, seat: Seat) -> Option<&mut Mailbox> {
        match seat {
            Seat::Leader => self.leader.as_mut(),
            Seat::Member(at) => Some(&mut self.members[at].mailbox),
        }
    }

    /// The place in its chain of a message from this seat. The leader's message starts a new chain, and so does one
    /// sent during a teammate's first task.
    fn next_link(&self, from: Seat) -> Link {
        match from {
            Seat::Member(at) if let Some(link) = self.members[at].mailbox.working => Link { hop: link.hop + 1, ..link },
            _ => Link { chain: Uuid::now_v7(), hop: 0 },
        }
    }

    fn compose(&self, from: Seat, to: Seat, kind: MessageKind, text: &str, link: Link) -> TeamMessage {
        let kept = api::text::head(text, MAX_MESSAGE_BYTES);
        let cut = if kept.len() < text.len() { "\n[Cut here. The sender's transcript has the rest.]" } else { "" };
        TeamMessage {
            id: Uuid::now_v7(),
            from: self.name_of(from).into(),
            to: self.name_of(to).into(),
            kind,
            text: format!("{kept}{cut}"),
            hop: link.hop,
            at: now(),
        }
    }

    pub(super) fn forget_dead_chains(&mut self) {
        let mailboxes = self.members.iter().map(|member| &member.mailbox);
        let is_live = |chain| {
            mailboxes.clone().any(|it| {
                it.working.is_some_and(|link| link.chain == chain)
                    || it.waiting.iter().any(|unread| unread.chain == chain)
            })
        };
        self.exchanges.retain(|exchange| is_live(exchange.chain));
    }
}

impl Change<'_> {
    pub fn send(&mut self, to: &str, kind: MessageKind, text: &str) -> Result<TeamMessage> {
        let (from, to) = (self.actor()?, self.team.addressed(to)?);
        if from == to {
            return Err(Code::SelfMessage.because(format!("you are {}; write to another", self.team.name_of(to))));
        }
        if text.trim().is_empty() {
            return Err(Code::InvalidRequest.because("`message` must not be blank"));
        }
        let link = self.team.next_link(from);
        if let Seat::Member(to) = to {
            if let Seat::Member(from) = from {
                self.guard(from, to, link, text)?;
            }
            self.require_room(to, text)?;
        }
        match from {
            Seat::Member(at) => self.team.members[at].reported |= kind == MessageKind::Report,
            Seat::Leader if self.by.is_none() => self.note_caller_message(),
            Seat::Leader => {}
        }
        Ok(self.post(from, to, kind, text, link))
    }

    /// Notes the end of an invocation, however often it is told of it. `account` is its outcome and answer.
    pub fn settle(&mut self, Child { run, invocation }: Child, outcome: Outcome, account: &str) {
        let Ok(seat) = self.team.seat_of(Some(run)) else { return };
        let link = self.team.next_link(seat);
        let Some(mailbox) = self.team.mailbox(seat).filter(|mailbox| mailbox.settled < invocation) else { return };
        (mailbox.settled, mailbox.busy, mailbox.working) = (invocation, false, None);
        if let Seat::Member(at) = seat {
            if !std::mem::take(&mut self.team.members[at].reported) {
                self.post(seat, Seat::Leader, MessageKind::Settled, account, link);
            }
            self.log_member(at);
        } else if !matches!(outcome, Outcome::Completed | Outcome::Cancelled) {
            // Otherwise the team would just fall silent.
            self.effects.notice = Some(self.team.compose(seat, seat, MessageKind::Settled, account, link));
        }
        self.team.forget_dead_chains();
    }

    /// Takes a run's oldest message, and returns the prompt of the invocation that is stored with this change.
    pub fn deliver(&mut self, run: RunId) -> Option<String> {
        let (seat, link, message) = self.take_oldest(run)?;
        let mailbox = self.team.mailbox(seat)?;
        (mailbox.busy, mailbox.working) = (true, Some(link));
        if let Seat::Member(at) = seat {
            self.log_member(at);
        }
        self.count_invocation();
        Some(self.team.prompt_for(seat, &message))
    }

    /// Gives up on a run's oldest message. A teammate's is returned to the leader, and the leader's goes to the caller.
    pub fn bounce(&mut self, run: RunId, cause: &str) {
        let Some((seat, link, message)) = self.take_oldest(run) else { return };
        if let Seat::Member(at) = seat {
            let TeamMessage { from, to, text, .. } = message;
            let account =
                format!("{to} could not be woken: {cause}\n\nIt did not get this message from {from}:\n{text}");
            self.post(seat, Seat::Leader, MessageKind::Settled, &account, Link { hop: link.hop + 1, ..link });
            self.log_member(at);
        } else {
            self.effects.notice = Some(message);
        }
        self.team.forget_dead_chains();
    }

    pub(super) fn count_invocation(&mut self) {
        self.team.unattended = self.team.unattended.saturating_add(1);
        if self.team.unattended >= self.limits.pause_after && !self.team.paused {
            self.team.paused = true;
            self.log(EventBody::TeamPaused { team_id: self.id });
        }
    }

    fn note_caller_message(&mut self) {
        self.team.unattended = 0;
        if std::mem::take(&mut self.team.paused) {
            self.effects.wakes = true;
            self.log(EventBody::TeamResumed { team_id: self.id });
        }
    }

    /// Refuses a message between teammates, or counts it.
    fn guard(&mut self, from: usize, to: usize, Link { chain, hop }: Link, text: &str) -> Result<()> {
        let refuse = |code: Code, why: String| Err(code.because(format!("{why}; report to the leader instead")));
        let (name, to) = (self.team.members[to].name.clone(), self.team.members[to].mailbox.run);
        let sender = &mut self.team.members[from];
        let exchange = Exchange { chain, from: sender.mailbox.run, to };
        let sent = self.team.exchanges.iter().filter(|earlier| **earlier == exchange).count();
        let said = Said { to, sha256: base64::prelude::BASE64_STANDARD.encode(Sha256::digest(text.trim())) };
        if sender.relation == Relation::Managed {
            refuse(Code::Forbidden, "a managed member may not message teammates".into())
        } else if hop > self.limits.max_hops {
            refuse(Code::ChainExhausted, format!("this chain of messages has had its {} hops", self.limits.max_hops))
        } else if sent >= self.limits.max_pair_messages {
            refuse(Code::PingPong, format!("you have already sent {name} {sent} messages in this chain"))
        } else if sender.last_said.contains(&said) {
            refuse(Code::RepeatedMessage, format!("your last message to {name} said the same"))
        } else {
            sender.last_said.retain(|earlier| earlier.to != to);
            sender.last_said.push(said);
            self.team.exchanges.push(exchange);
            Ok(())
        }
    }

    fn require_room(&self, to: usize, text: &str) -> Result<()> {
        let member = &self.team.members[to];
        // Only the caller's message can resume a paused team, whose mailboxes would never empty otherwise.
        let resumes = self.team.paused && self.by.is_none();
        if text.len() > MAX_MESSAGE_BYTES {
            let max = MAX_MESSAGE_BYTES >> 10;
            Err(Code::TooLarge.because(format!("`message` may take at most {max} KiB; put the rest in a file")))
        } else if member.mailbox.is_full() && !resumes {
            Err(Code::QueueFull.because(format!("{} has too much unread mail; wait for it to catch up", member.name)))
        } else {
            Ok(())
        }
    }

    fn post(&mut self, from: Seat, to: Seat, kind: MessageKind, text: &str, link: Link) -> TeamMessage {
        let message = self.team.compose(from, to, kind, text, link);
        // A message to the leader is never refused. If a hosted leader's mailbox is full, it goes to the caller.
        match self.team.mailbox(to).filter(|mailbox| to != Seat::Leader || !mailbox.is_full()) {
            Some(mailbox) => {
                mailbox.waiting.push_back(Unread { chain: link.chain, message: message.clone(), bytes: 0 });
                self.effects.wakes |= !mailbox.busy;
            }
            None => self.effects.notice = Some(message.clone()),
        }
        self.team.messages.push_back(message.clone());
        self.team.messages.drain(..self.team.messages.len().saturating_sub(self.limits.recent_messages));
        self.log(EventBody::TeamMessage { message: message.clone() });
        message
    }

    fn take_oldest(&mut self, run: RunId) -> Option<(Seat, Link, TeamMessage)> {
        let seat = self.team.seat_of(Some(run)).ok()?;
        let Unread { chain, message, .. } = self.team.mailbox(seat)?.waiting.pop_front()?;
        Some((seat, Link { chain, hop: message.hop }, message))
    }
}
