//! What a run's time was spent on, and in how much of it nothing could work.
//!
//! A journal cannot show that a node was frozen, or that a child sat in a queue. So all the time that a run holds a node
//! or waits for others is counted at first, and only when that reaches its limit is the idle time looked for.

use std::ops::Range;
use std::time::Duration;

use api::RunStatus;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

type Span = Range<DateTime<Utc>>;

/// Time in which a node of the run's site ran, and could commit.
#[derive(Clone, Debug)]
pub struct Uptime {
    pub node: Uuid,
    pub span: Span,
}

/// Time that was counted against a run's limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    span: Span,
    worker: Worker,
}

/// Who has the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Worker {
    Node(Uuid),
    Client,
    #[default]
    Children,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Timesheet {
    stretches: Vec<Stretch>,
    worker: Worker,
}

impl Timesheet {
    pub fn count(&mut self, span: Span) {
        match self.stretches.last_mut() {
            Some(last) if last.span.end == span.start && last.worker == self.worker => last.span.end = span.end,
            _ => self.stretches.push(Stretch { span, worker: self.worker }),
        }
    }

    /// Notes who has the work from now on.
    pub fn follow(&mut self, status: &RunStatus) {
        self.worker = match status.node {
            Some(node) => Worker::Node(node),
            None if status.pending_calls.is_empty() => Worker::Children,
            None => Worker::Client,
        };
    }

    /// What was counted, and then the `latest` span, which no step has closed yet.
    pub fn stretches(&self, latest: Option<Span>) -> Vec<Stretch> {
        self.stretches.iter().cloned().chain(latest.map(|span| Stretch { span, worker: self.worker })).collect()
    }
}

/// How much of a run's `own` time after `since` was worked neither by itself nor by a run `below` it.
pub(super) fn idle_time(own: &[Stretch], since: DateTime<Utc>, below: &[Stretch], uptimes: &[Uptime]) -> Duration {
    let could_work = |stretch: &Stretch, uptime: &Uptime| match stretch.worker {
        Worker::Node(node) => uptime.node == node,
        Worker::Client => true,
        Worker::Children => false,
    };
    let mut worked = Vec::new();
    for stretch in own.iter().chain(below) {
        let ups = uptimes.iter().filter(|uptime| could_work(stretch, uptime));
        worked.extend(ups.map(|up| stretch.span.start.max(up.span.start)..stretch.span.end.min(up.span.end)));
    }
    let counted = own.iter().map(|stretch| stretch.span.start.max(since)..stretch.span.end);
    length(counted.chain(worked.iter().cloned()).collect()) - length(worked)
}

/// Of their union.
fn length(mut spans: Vec<Span>) -> Duration {
    spans.sort_unstable_by_key(|span| span.start);
    let (mut total, mut reached) = (Duration::ZERO, DateTime::<Utc>::MIN_UTC);
    for span in spans.into_iter().filter(|span| !span.is_empty()) {
        total += (span.end - span.start.max(reached)).to_std().unwrap_or_default();
        reached = reached.max(span.end);
    }
    total
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn at(second: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(second, 0).unwrap()
    }

    fn spans() -> impl Strategy<Value = Span> {
        (0..40_i64, 0..40_i64).prop_map(|(start, end)| at(start)..at(end))
    }

    fn nodes() -> impl Strategy<Value = Uuid> {
        (0..2_u128).prop_map(Uuid::from_u128)
    }

    fn stretches() -> impl Strategy<Value = Vec<Stretch>> {
        let worker = prop_oneof![nodes().prop_map(Worker::Node), Just(Worker::Client), Just(Worker::Children)];
        vec((spans(), worker).prop_map(|(span, worker)| Stretch { span, worker }), 0..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_counted_second_is_idle_unless_somebody_who_was_up_had_the_work(
            own in stretches(),
            below in stretches(),
            uptimes in vec((nodes(), spans()).prop_map(|(node, span)| Uptime { node, span }), 0..5),
            since in 0..10_i64,
        ) {
            let is_idle = |now: &DateTime<Utc>| {
                let up: Vec<_> = uptimes.iter().filter(|it| it.span.contains(now)).map(|it| it.node).collect();
                let works = |it: &Stretch| match it.worker {
                    Worker::Node(node) => up.contains(&node),
                    other => other == Worker::Client && !up.is_empty(),
                };
                let is_now = |it: &&Stretch| it.span.contains(now);
                own.iter().any(|it| is_now(&it)) && !own.iter().chain(&below).filter(is_now).any(works)
            };
            let seconds = (since..40).map(at).filter(is_idle).count() as u64;
            prop_assert_eq!(idle_time(&own, at(since), &below, &uptimes), Duration::from_secs(seconds));
        }
    }
}
