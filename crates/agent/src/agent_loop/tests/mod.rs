//! The real loop, with its journal in memory, under any sequence of replies and mishaps.

mod model;
mod world;

use std::collections::HashSet;

use api::{Outcome, Phase};
use conversation::Conversation;
use journal::message::Message;
use journal::{Record, Sender, State, Step};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runtime::{Backlog, drive};

use self::model::Answer;
use self::world::{Mishap, World};
use super::Agent;

/// What is done with a run once it has ended.
#[derive(Clone, Debug)]
enum Sequel {
    Resume,
    Fork { at_turn: Option<u32> },
}

fn answers() -> impl Strategy<Value = Vec<Answer>> {
    let tool = prop::sample::select(&["ls", "write", "edit", "Agent", "background", "editor", "unknown"][..]);
    let calls = prop::collection::vec(tool, 1..4);
    let answer = prop_oneof![
        6 => calls.clone().prop_map(Answer::Calls),
        1 => calls.prop_map(Answer::CutShort),
        2 => prop::sample::select(&["done", ""][..]).prop_map(Answer::Text),
        2 => prop::sample::select(vec![Answer::CutShort(Vec::new()), Answer::Overflow, Answer::Outage]),
    ];
    prop::collection::vec(answer, 0..20)
}

fn mishaps() -> impl Strategy<Value = Vec<Option<Mishap>>> {
    let mishap = prop_oneof![
        3 => any::<bool>().prop_map(|interrupt| Mishap::Steer { interrupt }),
        3 => any::<bool>().prop_map(|stored| Mishap::Crash { stored }),
        1 => Just(Mishap::Stop),
        2 => Just(Mishap::Compact),
        2 => Just(Mishap::Reply),
    ];
    prop::collection::vec(prop::option::weighted(0.5, mishap), 0..40)
}

fn sequels() -> impl Strategy<Value = Vec<Sequel>> {
    let fork = prop::option::of(0..6_u32).prop_map(|at_turn| Sequel::Fork { at_turn });
    prop::collection::vec(prop_oneof![Just(Sequel::Resume), fork], 0..4)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Default::default()
    })]

    #[test]
    fn a_model_is_never_sent_a_broken_history(
        answers in answers(), mishaps in mishaps(), sequels in sequels(), has_hooks: bool,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let world = World::new(model::serve(answers).await, mishaps, has_hooks);
            run_to_its_end(&world).await;
            for sequel in sequels {
                match sequel {
                    Sequel::Resume => world.resume(),
                    Sequel::Fork { at_turn } => world.fork(at_turn),
                }
                run_to_its_end(&world).await;
            }
        });
    }
}

/// Claims the run again after each crash or wait, as a cluster would.
async fn run_to_its_end(world: &World) {
    for _ in 0..500 {
        let (state, mail) = world.claim();
        match state.status.phase {
            Phase::Terminal => return check_ended(&state, &world.journal(), &world.steers()),
            Phase::Waiting => world.reply(),
            _ => {}
        }
        let _crashed =
            drive(world, state.into(), Some(&Backlog { mail, ..Default::default() }), Conversation::<Agent>::default())
                .await;
    }
    panic!("the run does not end");
}

/// Every call has exactly one result, straight after it, but for those that are still open.
fn check_history(state: &State) {
    let (mut open, mut ids) = (Vec::new(), HashSet::new());
    for message in state.history.iter() {
        match message {
            Message::Tool(result) => {
                let at = open.iter().position(|id| *id == &result.call_id).expect("a result has no open call");
                open.remove(at);
            }
            _ if !open.is_empty() => panic!("{open:?} have no result before {message:?}"),
            Message::Assistant(reply) => {
                open.extend(reply.calls.iter().map(|call| &call.id).inspect(|id| assert!(ids.insert(*id))))
            }
            Message::User { .. } => {}
        }
    }
    assert_eq!(open, state.open_calls.iter().map(|open| &open.call.id).collect::<Vec<_>>());
    assert!(matches!(state.history[0], Message::User { .. }));
}

fn check_ended(state: &State, journal: &[Record], steers: &[String]) {
    assert!(state.open_calls.is_empty() && state.status.pending_calls.is_empty());
    assert!(state.status.turns <= state.status.limits.max_turns);
    if let (Some(Outcome::Completed), Some(gate)) = (state.status.outcome, &state.status.gate) {
        assert!(gate.passed && gate.repairs_used <= gate.repairs, "it completed with {gate:?}");
    }
    let (mut told, mut started, mut delegated, mut heard) = (Vec::new(), HashSet::new(), Vec::new(), Vec::new());
    for record in journal {
        match &record.step {
            Step::Told { source: Sender::Steer, text } => told.push(text.clone()),
            Step::ToolStarted(call) => assert!(started.insert(&call.call_id), "{} started twice", call.call_id),
            Step::Delegated { child, .. } => delegated.push(child.run),
            Step::Heard(child) => heard.push(child.run),
            _ => {}
        }
    }
    assert_eq!(told, steers, "every accepted steer is told once, in order");
    heard.sort();
    delegated.sort();
    assert_eq!(heard, delegated, "every child is heard of once");
}
