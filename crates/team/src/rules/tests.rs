//! The rules, played by teams that act at random.

use std::collections::HashMap;

use api::{MessageKind, NewMember, Outcome, Relation};
use journal::Child;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NAMES: [&str; 3] = ["Ada", "Bo", "Cy"];

/// A team of peers, and all that it has done.
struct Play {
    team: Roster,
    /// What a store would have of the roster's lists, and of its messages' texts.
    parts: Vec<(String, serde_json::Value)>,
    texts: HashMap<uuid::Uuid, String>,
    limits: Limits,
    runs: Vec<RunId>,
    log: Vec<EventBody>,
    /// The prompts that each member got after its first.
    prompts: HashMap<RunId, Vec<String>>,
}

impl Play {
    fn new(limits: Limits) -> Self {
        let runs = NAMES.iter().map(|_| RunId::generate()).collect();
        let (team, parts, texts, log, prompts) = Default::default();
        let mut play = Self { team, parts, texts, limits, runs, log, prompts };
        for (name, run) in NAMES.into_iter().zip(play.runs.clone()) {
            let asked = NewMember { name: name.into(), relation: Some(Relation::Peer), ..NewMember::default() };
            play.change(None, |change| change.admit(&asked).map(|at| change.launch(at, run, "model"))).unwrap();
        }
        play
    }

    /// Goes through the stored form, and keeps nothing of a refused change, as the service does.
    fn change<T>(&mut self, by: Option<usize>, rule: impl FnOnce(&mut Change) -> Result<T>) -> Result<T> {
        let mut team = self.stored_and_read();
        let mut change = Change::new(RunId::generate(), &mut team, &self.limits, by.map(|at| self.runs[at]));
        let done = rule(&mut change)?;
        self.log.extend(change.effects.events);
        self.team = team;
        Ok(done)
    }

    fn stored_and_read(&mut self) -> Roster {
        let mut bare = self.team.clone();
        let (parts, texts) = bare.take_parts();
        let mut named: Vec<_> = parts.iter().map(|part| (part.name(), serde_json::to_value(part).unwrap())).collect();
        self.parts.retain(|(stored, _)| named.extract_if(.., |(name, _)| name == stored).count() > 0);
        self.parts.extend(named);
        texts.into_iter().for_each(|(id, text)| _ = self.texts.entry(id).or_insert(text));

        let mut team: Roster = serde_json::from_value(serde_json::to_value(&bare).unwrap()).unwrap();
        team.add_parts(self.parts.iter().map(|(_, part)| serde_json::from_value(part.clone()).unwrap()).collect());
        team.next_messages().into_iter().for_each(|message| message.text.clone_from(&self.texts[&message.id]));
        team
    }

    fn send(&mut self, by: Option<usize>, to: &str, text: &str) -> Result<u32, Code> {
        self.change(by, |change| change.send(to, MessageKind::Message, text)).map(|it| it.hop).map_err(|it| it.code)
    }

    /// Ends a member's invocation, and says so twice, as happens after a crash.
    fn rest(&mut self, at: usize) {
        let run = self.runs[at];
        let child = Child { run, invocation: 1 + self.prompts.get(&run).map_or(0, Vec::len) as u32 };
        for _ in 0..2 {
            self.change(None, |change| {
                change.settle(child, Outcome::Completed, "done");
                Ok(())
            })
            .unwrap();
        }
    }

    fn deliver(&mut self) {
        while let Some(run) = self.team.due().first().map(|mailbox| mailbox.run) {
            let prompt = self.change(None, |change| Ok(change.deliver(run))).unwrap();
            self.prompts.entry(run).or_default().extend(prompt);
        }
    }

    fn rest_all(&mut self) {
        (0..NAMES.len()).for_each(|at| self.rest(at));
        self.deliver();
    }

    fn messages(&self) -> impl Iterator<Item = &TeamMessage> {
        self.log
            .iter()
            .filter_map(|event| if let EventBody::TeamMessage { message } = event { Some(message) } else { None })
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_message_is_delivered_once_and_in_order(moves in prop::collection::vec((0..7, 0..3_usize, 0..3_usize), 0..60)) {
        let mut play = Play::new(Limits { pause_after: 6, recent_messages: 5, ..Limits::default() });
        for (number, (kind, who, whom)) in moves.into_iter().enumerate() {
            let text = format!("text {number}");
            match kind {
                0 => prop_assert_eq!(play.send(None, NAMES[whom], &text), Ok(0)),
                1 | 2 => play.rest(who),
                3 => prop_assert!(play.send(Some(who), LEADER, "the same").is_ok()),
                _ => prop_assert!(play.send(Some(who), NAMES[whom], &text).unwrap_or(0) <= play.limits.max_hops),
            }
            play.deliver();
            prop_assert!(play.team.unattended <= 6 && play.team.messages.len() <= 5);
        }
        play.limits.pause_after = u32::MAX;
        play.send(None, "Ada", "the last").unwrap();
        while play.team.members.iter().any(|member| member.mailbox.busy || member.mailbox.has_mail()) {
            play.rest_all();
        }

        for (name, run) in NAMES.into_iter().zip(&play.runs) {
            let sent: Vec<_> = play.messages().filter(|it| it.to == name).map(|it| it.text.as_str()).collect();
            let got: Vec<_> = play.prompts.get(run).into_iter().flatten().filter_map(|it| it.lines().last()).collect();
            let settled = play.messages().filter(|it| it.from == name && it.kind == MessageKind::Settled).count();
            prop_assert_eq!(settled, 1 + got.len());
            prop_assert_eq!(sent, got);
        }
        prop_assert!(play.team.exchanges.is_empty());
    }

    #[test]
    fn no_event_shows_a_pad_and_no_area_overflows(moves in prop::collection::vec((0..3_usize, "[a-e]", any::<[bool; 2]>()), 0..40)) {
        let mut play = Play::new(Limits { max_notes: 3, ..Limits::default() });
        for (who, key, [private, deletes]) in moves {
            let text = if private { format!("secret of {who}") } else { "shared".into() };
            let _ = play.change(Some(who), |it| if deletes { it.delete_note(&key, private) } else { it.put_note(&key, &text, private) });
        }
        prop_assert!(!serde_json::to_string(&(&play.log, &play.team.board)).unwrap().contains("secret"));
        for who in 0..NAMES.len() {
            let (pad, own) = (play.team.area(Seat::Member(who), true), format!("secret of {who}"));
            prop_assert!(pad.len().max(play.team.board.len()) <= 3 && pad.iter().all(|note| note.text == own));
        }
    }
}

#[test]
fn the_loop_guard_refuses_for_hops_before_pairs_and_for_pairs_before_repeats() {
    let mut play = Play::new(Limits::default());
    play.send(None, "Ada", "go").unwrap();
    play.rest_all();
    assert_eq!(play.send(Some(0), "Bo", "one"), Ok(1));
    assert_eq!(play.send(Some(0), "Bo", "one"), Err(Code::RepeatedMessage));
    assert_eq!(play.send(Some(0), "Bo", "two"), Ok(1));
    assert_eq!(play.send(Some(0), "Bo", "two"), Err(Code::PingPong));
    assert_eq!(play.send(Some(0), "Cy", "two"), Ok(1));
    play.limits.max_hops = 0;
    assert_eq!(play.send(Some(0), "Bo", "two"), Err(Code::ChainExhausted));
    assert_eq!(play.send(Some(0), LEADER, "two"), Ok(1));
}

#[test]
fn each_message_from_a_first_task_opens_a_chain() {
    let mut play = Play::new(Limits::default());
    assert_eq!(["one", "two", "three"].map(|text| play.send(Some(0), "Bo", text)), [Ok(0); 3]);
}

#[test]
fn a_full_mailbox_refuses_mail_but_cannot_keep_a_team_paused() {
    let mut play = Play::new(Limits { pause_after: 4, recent_messages: 0, ..Limits::default() });
    let long = "x".repeat(256 << 10);
    assert_eq!(play.send(None, "Ada", &format!("{long}x")), Err(Code::TooLarge));
    assert!((0..16).all(|_| play.send(None, "Ada", &long).is_ok()));
    assert_eq!(play.send(None, "Ada", "more"), Err(Code::QueueFull));
    play.team.paused = true;
    assert_eq!((play.send(None, "Ada", "more"), play.team.paused), (Ok(0), false));
}
