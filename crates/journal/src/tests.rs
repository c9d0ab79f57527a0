//! The stored format, and what is derived from a journal.

use std::sync::Arc;
use std::time::Duration;

use api::{Limits, Outcome, PendingCall, PendingKind, SandboxMode, Seconds};

use super::*;
use crate::definition::Definition;
use crate::fixture::head;

/// Journals as version 1 stores them. They must open for ever: add lines for new steps, and change none.
const JOURNAL: &str = include_str!("fixtures/journal-1.jsonl");
const WORKFLOW: &str = include_str!("fixtures/workflow-1.jsonl");
const TOOLS: &str = include_str!("fixtures/tools-2.jsonl");
const RESTRICTIONS: &str = include_str!("fixtures/restrictions-2.jsonl");
const MODELS: &str = include_str!("fixtures/models-2.jsonl");
const CHECKPOINTS: &str = include_str!("fixtures/checkpoints-2.jsonl");
const REPOSITORIES: &str = include_str!("fixtures/repositories-2.jsonl");
const DELIVERY: &str = include_str!("fixtures/delivery-2.jsonl");
const NETWORK: &str = include_str!("fixtures/network-2.jsonl");
const MAIL: &str = include_str!("fixtures/mail-1.jsonl");

#[test]
fn stored_records_are_read_and_written_alike() {
    for journal in [JOURNAL, WORKFLOW, TOOLS, RESTRICTIONS, MODELS, NETWORK, DELIVERY, REPOSITORIES, CHECKPOINTS] {
        assert_eq!(String::from_utf8(encode(&decode(journal.as_bytes()).unwrap())).unwrap(), journal);
    }
}

#[test]
fn stored_mail_is_read_and_written_alike() {
    for line in MAIL.lines() {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Mail>(line).unwrap()).unwrap(), line);
    }
}

#[test]
fn a_record_of_a_later_version_is_refused() {
    assert!(decode(JOURNAL.replacen(r#""v":"1""#, r#""v":"2""#, 1).as_bytes()).is_err());
}

#[test]
fn a_stored_journal_folds_to_the_status_that_it_recorded() {
    let records = decode(JOURNAL.as_bytes()).unwrap();
    for (at, record) in records.iter().enumerate() {
        let state = State::replay(Arc::new(head()), &records[..=at]).unwrap();
        // The first version did not record the context in tokens.
        let folded = api::RunStatus { context: None, ..state.status };
        assert!(record.status.as_deref().is_none_or(|status| *status == folded), "line {}", at + 1);
    }
}

#[test]
fn a_snapshot_of_any_point_holds_the_whole_state() {
    let (start, null) = (decode(JOURNAL.as_bytes()).unwrap(), Step::Structured(serde_json::Value::Null));
    let mut state = State::before(Arc::new(head()), &start[0]).unwrap();
    let others = [TOOLS, MODELS, NETWORK, DELIVERY, CHECKPOINTS].map(|lines| decode(lines.as_bytes()).unwrap());
    for record in start.into_iter().chain(others.concat()).chain([Record::following(&state.status, null)]) {
        state.fold(&record);
        let read: State = serde_json::from_slice(&serde_json::to_vec(&state).unwrap()).unwrap();
        assert_eq!(format!("{read:?}"), format!("{state:?}"));
    }
}

#[test]
fn only_work_counts_against_the_time_limit() {
    let (start, node) = (head().created_at, uuid::Uuid::nil());
    let at = |seconds| start + Duration::from_secs(seconds);
    let limits =
        Limits { max_duration_s: Seconds::whole(100), queue_timeout_s: Seconds::whole(50), ..Limits::default() };
    let setup = Setup::new(Arc::new(Definition::without_tools("a")), SandboxMode::Off);
    let invocation = Invocation::new("Go.".into(), limits, true);
    let mut state = State::begin(head(), setup, Vec::new(), invocation).0;
    assert_eq!(state.deadline(), Some(at(50)));

    let call = PendingCall {
        call_id: "c".into(),
        kind: PendingKind::Approval,
        tool: "bash".into(),
        args: Default::default(),
        patch: None,
        hosts: Vec::new(),
        prefix: None,
    };
    let below = |is_pending| Step::TimeCredit(TimeCredit::Approval { run: head().id, is_pending });
    let story = [
        (40, Step::Started { node }, Some(140)),
        (50, Step::Asked { call: Box::new(call), until: at(9999), replaces: None }, Some(140)),
        (50, Step::Waiting, None),
        (1000, Step::Woke { node }, Some(1090)),
        (1010, Step::Answered { call_id: "c".into(), remember: false, prefix: None }, Some(1090)),
        // Waiting for children counts, unless one of them waits for approval.
        (1010, Step::Waiting, Some(1090)),
        (1020, below(true), None),
        (1520, below(false), Some(1590)),
        (1625, Step::TimeCredit(TimeCredit::Outage { since: at(1525) }), Some(1690)),
        (1630, Step::Woke { node }, Some(1690)),
        (2000, Step::Recovered { node }, Some(2060)),
        (2010, Step::Parked, None),
        (3000, Step::Woke { node }, Some(3050)),
        (3000, Step::TimeCredit(TimeCredit::Idle(Seconds::whole(7))), Some(3057)),
        (3000, Step::Waiting, Some(3057)),
        (3000, Step::Parked, None),
        (3001, Step::Ended(Box::new(End::plain(Outcome::Cancelled))), None),
    ];
    for (time, step, deadline) in story {
        let record = state.record_at(at(time), step);
        assert_eq!(state.deadline(), deadline.map(at), "after {:?}", record.step);
    }
}
