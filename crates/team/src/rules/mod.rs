//! A team's state and every rule about it. Nothing here does I/O, and [`Roster`] and [`Part`] are the stored
//! format.

mod briefing;
mod mail;
mod members;
mod notes;
mod parts;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use api::{Code, EventBody, Note, Result, RunId, Task, TeamMessage};
use serde::{Deserialize, Serialize};

use self::mail::{Exchange, Mailbox};
pub use self::members::Teammate;
pub use self::parts::Part;
pub use self::tasks::TaskFields;
use crate::Limits;

pub const LEADER: &str = "leader";

/// All that is kept of a team besides its runs and its log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roster {
    pub ended: Option<EndedBy>,
    pub paused: bool,
    /// The invocations that have started since the caller's latest message.
    unattended: u32,
    /// The mailbox of a hosted leader.
    pub leader: Option<Mailbox>,
    leader_pad: Vec<Note>,
    pub members: Vec<Teammate>,
    /// The runs of former members, until they have been told to stop.
    pub leaving: Vec<RunId>,
    pub tasks: Vec<Task>,
    pub board: Vec<Note>,
    pub messages: VecDeque<TeamMessage>,
    /// What teammates have sent each other in the chains that can still go on.
    exchanges: Vec<Exchange>,
    /// Its lists are stored apart. A build that would take them for empty does not know this field, and so declines it.
    #[serde(default)]
    in_parts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndedBy {
    Caller,
    /// The hosted leader, which may finish its invocation.
    Leader,
}

/// A place in the team. The caller and a hosted leader share the leader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    Leader,
    /// An index into the members.
    Member(usize),
}

/// What must be stored with a change.
#[derive(Debug, Default)]
pub struct Effects {
    pub events: Vec<EventBody>,
    /// A message that no run will read, for the scope's notifications.
    pub notice: Option<TeamMessage>,
    /// The team's run has something to do.
    pub wakes: bool,
}

/// A change that is being made to a team. After a refusal it must be dropped.
pub struct Change<'a> {
    pub team: &'a mut Roster,
    pub effects: Effects,
    id: RunId,
    limits: &'a Limits,
    /// The run that makes it. `None` is the API's caller, or the server itself.
    by: Option<RunId>,
}

impl<'a> Change<'a> {
    pub fn new(id: RunId, team: &'a mut Roster, limits: &'a Limits, by: Option<RunId>) -> Self {
        Self { team, effects: Effects::default(), id, limits, by }
    }

    pub fn found(&mut self, name: String) {
        self.log(EventBody::TeamCreated { team_id: self.id, name });
    }

    /// Ends the team. Only its messages stay.
    pub fn end(&mut self) -> Result<()> {
        self.require_leader("end the team")?;
        self.team.close(if self.by.is_some() { EndedBy::Leader } else { EndedBy::Caller });
        self.effects.wakes = true;
        self.log(EventBody::TeamEnded { team_id: self.id });
        Ok(())
    }

    fn actor(&self) -> Result<Seat> {
        self.team.require_active()?;
        self.team.seat_of(self.by)
    }

    fn require_leader(&self, deed: &str) -> Result<()> {
        match self.actor()? {
            Seat::Leader => Ok(()),
            Seat::Member(_) => Err(Code::Forbidden.because(format!("only the leader may {deed}; ask it to"))),
        }
    }

    fn log(&mut self, event: EventBody) {
        self.effects.events.push(event);
    }
}

impl Roster {
    pub fn close(&mut self, by: EndedBy) {
        let (leader, messages) = (self.leader_run().map(Mailbox::new), std::mem::take(&mut self.messages));
        let leaving = self.leaving.drain(..).chain(self.members.iter().map(|member| member.mailbox.run)).collect();
        *self = Self { ended: Some(by), leader, leaving, messages, ..Self::default() };
    }

    pub fn require_active(&self) -> Result<()> {
        match self.ended {
            Some(_) => Err(Code::NoTeam.because("the team has ended, and can only be read; create another")),
            None => Ok(()),
        }
    }

    pub fn leader_run(&self) -> Option<RunId> {
        self.leader.as_ref().map(|mailbox| mailbox.run)
    }

    /// The seat of a run or, without one, of the caller.
    pub fn seat_of(&self, run: Option<RunId>) -> Result<Seat> {
        match self.members.iter().position(|member| Some(member.mailbox.run) == run) {
            Some(at) => Ok(Seat::Member(at)),
            None if run.is_none() || run == self.leader_run() => Ok(Seat::Leader),
            None => Err(Code::NoTeam.because("you are no longer in a team")),
        }
    }

    fn name_of(&self, seat: Seat) -> &str {
        match seat {
            Seat::Leader => LEADER,
            Seat::Member(at) => &self.members[at].name,
        }
    }
}

/// Trims a text that is shown in every briefing or view, and refuses one that is too long for that.
pub fn short(parameter: &str, text: &str, max_chars: usize) -> Result<Option<String>> {
    let text = text.trim();
    match text.chars().nth(max_chars) {
        Some(_) => Err(Code::TooLarge.because(format!("`{parameter}` may have at most {max_chars} characters"))),
        None => Ok((!text.is_empty()).then(|| text.to_owned())),
    }
}
