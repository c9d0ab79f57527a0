//! Backing off together. Pauses take no time here, unless a provider asks for one, so only the order of events counts.

use std::task::{Context, Poll, Waker};

use futures_util::future::LocalBoxFuture;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const POLICY: RetryPolicy = RetryPolicy { attempts: None, base: Duration::ZERO, patience: HOUR, has_fallback: false };

fn busy(retry_after: Option<Duration>) -> Failure {
    Failure::new(FailureKind::Busy { retry_after }, "busy")
}

/// A run's number, and the ticket of its call.
type Call = (usize, Ticket);

#[derive(Default)]
struct Waiting {
    calls: Vec<LocalBoxFuture<'static, Result<Call, Failure>>>,
    gave_up: Vec<Failure>,
}

impl Waiting {
    fn of(model: &Model, policy: RetryPolicy, runs: usize) -> Self {
        let mut waiting = Self::default();
        (0..runs).for_each(|run| waiting.join((run, Ticket::new(model.clone(), policy))));
        waiting
    }

    fn join(&mut self, (run, mut ticket): Call) {
        self.calls
            .push(Box::pin(tokio::task::unconstrained(async move { ticket.wait().await.map(|()| (run, ticket)) })));
    }

    /// The calls that may start now.
    fn admitted(&mut self) -> Vec<Call> {
        let mut admitted = Vec::new();
        loop {
            let before = self.calls.len();
            self.calls.retain_mut(|call| {
                let Poll::Ready(outcome) = call.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
                    return true;
                };
                outcome.map_or_else(|failure| self.gave_up.push(failure), |call| admitted.push(call));
                false
            });
            if self.calls.len() == before {
                return admitted;
            }
        }
    }

    fn refuse(&mut self, calls: Vec<Call>, retry_after: Option<Duration>) {
        // They are polled first, since a real pause would give them the time to take their places.
        let others = std::mem::take(&mut self.calls);
        for (run, mut ticket) in calls {
            match ticket.fail(busy(retry_after), 1) {
                Ok(_) => self.join((run, ticket)),
                Err(failure) => self.gave_up.push(failure),
            }
        }
        self.calls.extend(others);
    }

    /// Refuses the calls that may start now, and returns their runs.
    fn refuse_admitted(&mut self, retry_after: Option<Duration>) -> Vec<usize> {
        let calls = self.admitted();
        let runs = calls.iter().map(|(run, _)| *run).collect();
        self.refuse(calls, retry_after);
        runs
    }

    /// Serves the calls that may start now, and returns how many they were.
    fn serve_admitted(&mut self) -> usize {
        self.admitted().iter().inspect(|(_, ticket)| ticket.note_served()).count()
    }
}

fn catalog_of_one(max_concurrent: u32) -> Catalog {
    let provider =
        json!({ "api": "openai-chat", "base_url": "http://models.invalid/v1", "max_concurrent": max_concurrent });
    catalog(json!({ "providers": { "p": provider } }), &[]).unwrap()
}

#[tokio::test]
async fn an_outage_is_tried_by_one_call_at_a_time_and_the_rest_return_by_doubling() {
    let mut waiting = Waiting::of(&model("p/m"), POLICY, 30);
    assert_eq!(waiting.refuse_admitted(None).len(), 30);
    let mut tried: Vec<_> = (0..30).flat_map(|_| waiting.refuse_admitted(None)).collect();
    tried.sort_unstable();
    assert_eq!(tried, Vec::from_iter(0..30), "each has tried once more");
    assert_eq!([(); 6].map(|()| waiting.serve_admitted()), [1, 2, 4, 8, 15, 0]);
}

#[tokio::test]
async fn a_pause_holds_up_new_calls_for_as_long_as_a_refused_one_waits() {
    let catalog = catalog_of_one(0);
    let [one, other] = ["p/m", "p/other"].map(|id| catalog.resolve(id).unwrap());
    let mut refused = Waiting::of(&one, POLICY, 1);
    refused.refuse_admitted(Some(HOUR));
    let admitted = || [&one, &other, &model("q/m")].map(|model| Waiting::of(model, POLICY, 3).admitted().len());
    assert_eq!(admitted(), [0, 0, 3]);
    drop(refused);
    assert_eq!(admitted(), [3, 3, 3]);
}

#[tokio::test]
async fn a_model_that_stays_refused_holds_up_the_others_only_once() {
    let catalog = catalog_of_one(0);
    let mut refused = Waiting::of(&catalog.resolve("p/m").unwrap(), POLICY, 1);
    refused.refuse_admitted(None);
    refused.refuse_admitted(Some(HOUR));
    assert_eq!(Waiting::of(&catalog.resolve("p/other").unwrap(), POLICY, 3).admitted().len(), 3);
}

#[tokio::test]
async fn a_call_that_waited_for_its_slot_does_not_start_during_a_pause() {
    let mut waiting = Waiting::of(&catalog_of_one(1).resolve("p/m").unwrap(), POLICY, 5);
    assert_eq!(
        [waiting.serve_admitted(), waiting.refuse_admitted(Some(HOUR)).len(), waiting.serve_admitted()],
        [1, 1, 0]
    );
}

#[tokio::test]
async fn all_calls_give_up_together_when_their_attempts_or_their_patience_are_used_up() {
    for (policy, rounds, why) in [
        (RetryPolicy { attempts: Some(3), ..POLICY }, 3, "3 attempts"),
        (RetryPolicy { patience: Duration::from_nanos(1), ..POLICY }, 1, "retry.patience_s"),
    ] {
        let mut waiting = Waiting::of(&model("p/m"), policy, 30);
        assert!((0..rounds).all(|_| !waiting.refuse_admitted(None).is_empty()));
        assert_eq!((waiting.admitted().len(), waiting.gave_up.len()), (0, 30));
        assert!(waiting.gave_up.iter().all(|failure| failure.message.contains(why)), "{:?}", waiting.gave_up);
    }
}

#[tokio::test]
async fn a_wait_beyond_the_patience_ends_the_call_at_once_and_holds_up_no_other() {
    let model = model("p/m");
    let mut ticket = Ticket::new(model.clone(), POLICY);
    assert!(ticket.fail(busy(Some(HOUR * 2)), 1).unwrap_err().message.contains("a wait of 7200 s"));
    assert_eq!(Waiting::of(&model, POLICY, 2).admitted().len(), 2);
}

#[test]
fn a_failure_that_may_lie_in_the_request_gets_five_attempts_unless_a_number_is_set() {
    for (attempts, expected) in [(None, 5), (Some(2), 2), (Some(8), 8)] {
        let mut ticket = Ticket::new(model("p/m"), RetryPolicy { attempts, ..POLICY });
        assert_eq!((1..).find(|number| ticket.fail(Failure::transient("broke"), *number).is_err()), Some(expected));
    }
}

#[test]
fn a_quarter_of_an_hour_takes_under_seventy_attempts_whatever_the_provider_asks_for() {
    for asked in [None, Some(0), Some(1), Some(30)] {
        let asked = asked.map(Duration::from_secs);
        let mut ticket = Ticket::new(model("p/m"), RetryPolicy { base: Duration::from_secs(2), ..POLICY });
        let pauses: Vec<_> = (1..70).map(|number| ticket.fail(busy(asked), number).unwrap()).collect();
        assert!(pauses.iter().all(|pause| Some(*pause) >= asked && pause.as_secs() <= 30), "{pauses:?}");
        assert!(pauses.iter().sum::<Duration>() > HOUR / 4);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn under_a_rate_limit_no_run_falls_behind(runs in 2..40_usize, limit in 1..12_usize) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let (_context, model) = (runtime.enter(), model("p/m"));
        let (mut waiting, mut turns, mut left) = (Waiting::of(&model, POLICY, runs), vec![0; runs], limit);
        while turns.iter().all(|turns| *turns < 10) {
            let mut served = waiting.admitted();
            prop_assert!(!served.is_empty());
            let refused = served.split_off(left.min(served.len()));
            // The limit is renewed during each pause.
            left = if refused.is_empty() { left - served.len() } else { limit };
            for (run, ticket) in served {
                ticket.note_served();
                turns[run] += 1;
                waiting.join((run, Ticket::new(model.clone(), POLICY)));
            }
            waiting.refuse(refused, None);
        }
        prop_assert!(turns.iter().all(|turns| *turns >= 3), "{turns:?}");
    }
}
