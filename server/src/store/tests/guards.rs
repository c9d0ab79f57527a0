//! Each guard refuses the write that it is for, and lets the same write through once it is met.

use api::{Code, Outcome, Phase, Usage};
use journal::{End, Mail, Step, Verdict};
use runtime::Halt;
use uuid::Uuid;

use super::harness::{Harness, MAX_TOKENS, STALE, ending, is_done, new_run};
use crate::store::{NewInvocation, Once, Revision, ScopeId, StoredRun, Terms, Version};

fn code<T>(result: api::Result<T>) -> Option<Code> {
    result.err().map(|error| error.code)
}

fn steer() -> Mail {
    Mail::steer("Hurry", false)
}

async fn post(harness: &Harness, to: &StoredRun, mail: Mail) -> api::Result<bool> {
    harness.store.post(to, &mail, Terms::default(), &()).await.map(is_done)
}

#[tokio::test]
async fn a_write_with_a_stale_epoch_changes_nothing() {
    let harness = Harness::start().await;
    let (store, run) = (&harness.store, harness.create(None).await);
    let id = run.run.head.id;

    assert!(matches!(harness.appender(&run, STALE).append(ending(&run, run.mail)).await, Err(Halt::Fenced)));
    assert!(matches!(harness.appender(&run, STALE).stop_descendants().await, Err(Halt::Fenced)));
    let call = |epoch| Terms::from(Some(Once::tool_call(id, epoch, "call")));
    assert_eq!(code(store.revise(call(STALE), &()).await), Some(Code::NotRunning));
    assert!(is_done(store.revise(call(run.epoch), &()).await.unwrap()));
    store.abandon_run(id, STALE).await.unwrap();
    store.decline_run(id, STALE, "too new").await.unwrap();
    assert_eq!(harness.reread(&run).await.epoch, run.epoch);

    assert!(!is_done(store.purge_run(id, run.epoch).await.unwrap()), "it is live");
    let ended = harness.end(&run).await;
    assert!(!is_done(store.annotate(&ended.run, STALE, Vec::new()).await.unwrap()));
    assert!(!is_done(store.purge_run(id, STALE).await.unwrap()));
    let reopen = async |epoch| {
        is_done(store.reopen_run(harness.next_invocation(&ended).await, epoch, Terms::default(), &()).await.unwrap())
    };
    assert!(!reopen(STALE).await);
    assert!(reopen(ended.epoch).await);

    let ended = harness.end(&run).await;
    assert!(is_done(store.add_step(&ended, Step::Evicted).await.unwrap()));
    assert!(is_done(store.purge_run(id, harness.reread(&run).await.epoch).await.unwrap()));
}

#[tokio::test]
async fn a_letter_or_an_end_that_rests_on_a_stale_read_is_refused() {
    let harness = Harness::start().await;
    let run = harness.create(None).await;
    let answer = || Mail::Answer { call_id: "call".into(), verdict: Verdict::Allow { remember: false, prefix: None } };

    let mut as_queued = run.clone();
    as_queued.run.status.phase = Phase::Queued;
    assert!(!post(&harness, &as_queued, steer()).await.unwrap());
    assert!(post(&harness, &run, steer()).await.unwrap());
    assert!(!post(&harness, &run, answer()).await.unwrap(), "a letter has come since");
    assert!(post(&harness, &harness.reread(&run).await, answer()).await.unwrap());

    let declined = harness.appender(&run, run.epoch).append(ending(&run, run.mail)).await;
    assert!(declined.is_ok_and(|receipt| receipt.mail > run.mail));
    assert_eq!(harness.reread(&run).await.run.status.outcome, None);

    assert!(post(&harness, &run, Mail::steer("x".repeat(16 << 20), false)).await.unwrap());
    assert_eq!(code(post(&harness, &run, steer()).await), Some(Code::QueueFull));
    assert!(post(&harness, &run, Mail::Stop(End::plain(Outcome::Cancelled))).await.unwrap());

    assert_eq!(harness.end(&run).await.run.status.outcome, Some(Outcome::Completed));
    assert!(!post(&harness, &run, Mail::Compact).await.unwrap());
}

#[tokio::test]
async fn a_new_run_is_refused_for_its_token_queue_parent_tree_or_budget() {
    let harness = Harness::start().await;
    let store = &harness.store;
    let refusal = async |run| code(harness.try_create(run).await);

    let token = harness.token().await;
    let with_token = || NewInvocation { token_id: Some(token), ..new_run(None, true) };
    assert_eq!(refusal(with_token()).await, None);
    store.revoke_token(token, End::plain(Outcome::Cancelled)).await.unwrap();
    assert_eq!(refusal(with_token()).await, Some(Code::Unauthenticated));

    for expected in [None, None, Some(Code::QueueFull)] {
        assert_eq!(refusal(new_run(None, false)).await, expected);
    }

    let parent = harness.create(None).await;
    for expected in [None, None, Some(Code::BudgetExhausted)] {
        assert_eq!(refusal(new_run(Some(&parent), true)).await, expected);
    }
    let parent = harness.end(&parent).await;
    assert_eq!(refusal(new_run(Some(&parent), true)).await, Some(Code::NotRunning));
    assert_eq!(code(store.purge_run(parent.run.head.id, parent.epoch).await), Some(Code::StillRunning));

    let parent = harness.create(None).await;
    let child = harness.end(&harness.create(Some(&parent)).await).await;
    let charge = async |total| store.charge(child.run.head.id, Usage { total, ..Usage::default() }).await.unwrap();
    for (tokens, is_spent) in [(MAX_TOKENS - 1, false), (1, true)] {
        charge(tokens).await;
        for run in [&child, &parent] {
            assert_eq!(code(store.require_budget(run).await), is_spent.then_some(Code::BudgetExhausted));
        }
    }
    assert_eq!(refusal(new_run(Some(&parent), true)).await, Some(Code::BudgetExhausted));

    assert!(post(&harness, &parent, Mail::Stop(End::plain(Outcome::Cancelled))).await.unwrap());
    let reopened = store.reopen_run(harness.next_invocation(&child).await, child.epoch, Terms::default(), &()).await;
    assert_eq!(code(reopened), Some(Code::NotRunning));
}

/// A journal adds up its own usage in Rust, and SQL adds up that of the runs below.
#[tokio::test]
async fn usage_adds_up_alike_in_a_journal_and_above_it() {
    let harness = Harness::start().await;
    let parent = harness.create(None).await;
    let child = harness.create(Some(&parent)).await;
    let priced = Usage { cost_usd: Some(0.25), ..Usage::tokens(1, 2, 3, 4) };
    let calls = [priced, Usage { estimated: true, ..priced }, Usage { cost_usd: None, ..priced }, priced];
    for count in 1..=calls.len() {
        harness.store.charge(child.run.head.id, calls[count - 1]).await.unwrap();
        assert_eq!(Some(harness.reread(&parent).await.below), calls[..count].iter().copied().reduce(|a, b| a + b));
    }
}

#[tokio::test]
async fn a_used_key_or_a_stale_revision_refuses_its_whole_write() {
    let harness = Harness::start().await;
    let create = async |terms| {
        let run = new_run(None, true);
        let id = run.state.head.id;
        let stored = harness.store.create_runs(vec![run], false, terms).await.map(is_done);
        assert_eq!(harness.store.run(id).await.unwrap().is_some(), matches!(stored, Ok(true)));
        stored
    };

    let once = Some(Once::new(ScopeId::new("ann", "default"), "test", "key", &()));
    assert!(create(once.into()).await.unwrap());
    assert!(!create(once.into()).await.unwrap());

    let put = |id, number| {
        let revision = Revision::put("note", id, &Version { number, ..Version::default() }, "ann", "default", &"text");
        Terms { once: None, revision: Some(revision.unwrap().named("only")) }
    };
    let id = Uuid::now_v7();
    assert!(create(put(id, 0)).await.unwrap());
    assert!(!create(put(id, 0)).await.unwrap());
    assert!(create(put(id, 1)).await.unwrap());
    assert_eq!(code(create(put(Uuid::now_v7(), 0)).await), Some(Code::DuplicateName));
}
