//! What Rust sends is what `sql/ops.sql` declares.

use std::collections::{BTreeMap, BTreeSet};

use api::{EventBody, Outcome, Phase, Usage};
use journal::{End, LetterId, Mail, Step, Verdict, now};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use super::harness::{Harness, is_done, new_run};
use crate::store::op::{Addition, Blobs, Notification, Op, Release, Resolution};
use crate::store::write::Write;
use crate::store::writer::connect;
use crate::store::{Grouping, Once, Revision, StoredRun, Terms, Version};

/// Makes every kind of write, with every optional row in at least one. Returns them as they were sent.
async fn every_write(harness: &Harness) -> Vec<Value> {
    let store = &harness.store;
    let grouping = Grouping { grouped: true, webhook: Some("chat".into()) };
    assert!(is_done(store.create_runs(vec![new_run(None, true)], grouping, Terms::default()).await.unwrap()));
    let run = harness.create(None).await;
    let id = run.run.head.id;

    let mut revision = Revision::put("note", Uuid::now_v7(), &Version::default(), "ann", "default", &"text")
        .unwrap()
        .with_parts(&Version::default(), [("part".into(), 1)].into_iter(), &BTreeMap::new())
        .waking_at("here", Some(now()))
        .logging(&run.run, vec![EventBody::TeamEnded { team_id: id }])
        .nudging(id);
    let announcement = revision.blobs.add_json(&());
    revision.change.notification = Some(Notification { id: Uuid::now_v7(), about: id, announcement });
    let terms = Terms { once: Some(Once::tool_call(id, run.epoch, "call")), revision: Some(revision) };
    assert!(is_done(store.revise(terms, &()).await.unwrap()));

    let answer = Mail::Answer { call_id: "call".into(), verdict: Verdict::Allow { remember: false, prefix: None } };
    for mail in [answer, Mail::steer("Hurry", false)] {
        assert!(is_done(store.post(&harness.reread(&run).await, &mail, Terms::default(), &()).await.unwrap()));
    }
    assert!(harness.appender(&run, run.epoch).stop_descendants().await.is_ok());
    store.require_budget(&run).await.unwrap();
    store.charge(id, Usage::default()).await.unwrap();
    store.consume_run(id).await.unwrap();
    store.tell_peers([()].into_iter());
    store.outbox.submit(Op::LeaveRun { run: id, invocation: 1 }).await.unwrap();
    store.outbox.submit(Op::Acknowledge { ids: vec![Uuid::now_v7()] }).await.unwrap();
    store.revoke_token(harness.token().await, End::plain(Outcome::Cancelled)).await.unwrap();

    let ended = harness.end(&run).await;
    let next = harness.next_invocation(&ended).await;
    assert!(is_done(store.reopen_run(next, ended.epoch, Terms::default(), &()).await.unwrap()));
    assert!(is_done(store.add_step(&harness.end(&run).await, Step::Evicted).await.unwrap()));
    assert!(is_done(store.purge_run(id, harness.reread(&run).await.epoch).await.unwrap()));

    let (abandoned, declined) = (harness.create(None).await, harness.create(None).await);
    store.abandon_run(abandoned.run.head.id, abandoned.epoch).await.unwrap();
    store.decline_run(declined.run.head.id, declined.epoch, "too new").await.unwrap();
    let mut writes = harness.sent.lock().unwrap().clone();
    writes.extend(whole_additions(&run).map(|op| json!(Write::from(op).after_blobs(0))));
    writes
}

/// The writes that leave out their absent parts, with none absent.
fn whole_additions(run: &StoredRun) -> [Op; 2] {
    let (blob, text) = (Blobs::default().add(Vec::new()), String::new);
    let addition = || Addition {
        run: run.run.head.id,
        epoch: run.epoch,
        records: blob,
        status: blob,
        tokens: 1,
        cost_usd: Some(1.0),
        usage: Some(Usage::default()),
        incidents: Some(blob),
    };
    let resolution =
        Resolution { head: blob, agent: text(), model: text(), terms: text(), token_budget: 1, cost_budget: None };
    let append = Op::Append {
        addition: addition(),
        phase: Phase::Running,
        outcome: Some(Outcome::Completed),
        dequeues: false,
        taken: Vec::new(),
        release: Some(Release { seen: LetterId::default(), ready: false, wake_at: None }),
        seeks_approval: false,
        letter_above: Some(blob),
        letter_to_parent: Some(blob),
        resolution: Some(resolution),
        changed_model: Some(text()),
    };
    [append, Op::Annotate { addition: addition(), evicted: false }]
}

/// What SQL makes of `value` as a row of the type `name`.
async fn read_as(sql: &mut PgConnection, name: &str, value: &Value) -> sqlx::Result<Value> {
    let query = format!("SELECT to_jsonb(jsonb_populate_record(NULL::{name}, $1))");
    sqlx::query_scalar(AssertSqlSafe(query)).bind(value).fetch_one(sql).await
}

/// The JSON pointer of every key, however deep.
fn keys(value: &Value) -> BTreeSet<String> {
    let below =
        |key: String, value| keys(value).into_iter().chain([String::new()]).map(move |rest| format!("/{key}{rest}"));
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, value)| below(key.clone(), value)).collect(),
        Value::Array(items) => items.iter().enumerate().flat_map(|(at, item)| below(at.to_string(), item)).collect(),
        _ => BTreeSet::new(),
    }
}

/// Each write as a `batched_write`, and its parts as the type of its kind.
fn rows(writes: Vec<Value>) -> Vec<(String, Value)> {
    let mut rows = Vec::new();
    for mut write in writes {
        if let Some(parts) = write.get("parts") {
            rows.push((format!("{}_parts", write["op"].as_str().unwrap()), parts.clone()));
        }
        write["parts"] = json!(null);
        rows.push(("batched_write".into(), write));
    }
    rows
}

#[tokio::test]
async fn every_write_has_exactly_the_parts_that_sql_declares() {
    const TYPES: &str = "
        SELECT typname::text FROM pg_type
        WHERE typnamespace = pg_my_temp_schema() AND typtype = 'c' AND typname NOT LIKE '%_part'";
    let harness = Harness::start().await;
    let (rows, sql) = (rows(every_write(&harness).await), &mut connect(&harness.postgres.options()).await.unwrap());

    let (mut all_sent, mut all_read) = (BTreeSet::new(), BTreeSet::new());
    for (name, sent) in &rows {
        let read = read_as(sql, name, sent).await.unwrap();
        all_sent.extend(keys(sent).iter().map(|key| format!("{name}{key}")));
        all_read.extend(keys(&read).iter().map(|key| format!("{name}{key}")));
        if let Some(columns) = sent.pointer("/runs/0/columns") {
            assert!(keys(columns).is_subset(&keys(&read_as(sql, "runs", columns).await.unwrap())));
        }
    }
    assert_eq!(all_sent, all_read);
    let declared: Vec<String> = sqlx::query_scalar(TYPES).fetch_all(sql).await.unwrap();
    assert_eq!(BTreeSet::from_iter(declared), rows.into_iter().map(|(name, _)| name).collect());
}

#[tokio::test]
async fn a_write_that_lacks_a_part_of_a_guard_is_an_error() {
    const GUARDS: [&str; 7] = ["run", "epoch", "version", "seen", "was_queued", "stops", "max_tokens"];
    let harness = Harness::start().await;
    let (rows, sql) = (rows(every_write(&harness).await), &mut connect(&harness.postgres.options()).await.unwrap());

    let mut tried = BTreeSet::new();
    for (name, sent) in rows {
        for pointer in keys(&sent) {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            let Some(guard) = GUARDS.into_iter().find(|guard| *guard == key) else { continue };
            let mut lacking = sent.clone();
            lacking.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key);
            let error = read_as(sql, &name, &lacking).await.expect_err(&format!("{name} without {pointer}"));
            assert!(error.to_string().contains("does not allow null values"), "{error}");
            tried.insert(guard);
        }
    }
    assert_eq!(tried, GUARDS.into());
}
