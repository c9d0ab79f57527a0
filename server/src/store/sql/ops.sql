-- The parts of each kind of write. op.rs has the same fields, and says what they mean.
--
-- Functions read a write only through these types, so a misspelt part is an error, and so is a required part that is
-- missing. To ask whether an optional row is there, test one of its required fields: `IS NOT NULL` is false for a row
-- with any field that is null.

CREATE DOMAIN pg_temp.required_id AS uuid NOT NULL;
CREATE DOMAIN pg_temp.required_number AS bigint NOT NULL;
CREATE DOMAIN pg_temp.required_flag AS boolean NOT NULL;
CREATE DOMAIN pg_temp.required_text AS text NOT NULL;
-- An index into the write's blobs.
CREATE DOMAIN pg_temp.blob AS integer;
CREATE DOMAIN pg_temp.required_blob AS integer NOT NULL;

CREATE TYPE pg_temp.release_part AS (seen required_number, ready required_flag, wake_at timestamptz);
CREATE TYPE pg_temp.resolution_part AS (
    head required_blob, agent required_text, model required_text, terms required_text,
    token_budget required_number, cost_budget float8);
CREATE TYPE pg_temp.append_parts AS (
    run required_id, epoch required_number, records required_blob, status required_blob,
    tokens required_number, cost_usd float8, usage jsonb, incidents blob,
    phase required_text, outcome text, dequeues required_flag, taken bigint[], release release_part,
    seeks_approval required_flag, letter_above blob, letter_to_parent blob, resolution resolution_part,
    changed_model text);
CREATE TYPE pg_temp.annotate_parts AS (
    run required_id, epoch required_number, records required_blob, status required_blob,
    tokens required_number, cost_usd float8, usage jsonb, incidents blob, evicted required_flag);

CREATE TYPE pg_temp.pool_part AS (id required_id, kind required_text, twin uuid);
CREATE TYPE pg_temp.stage_part AS (records required_blob, status required_blob, phase required_text);
CREATE TYPE pg_temp.invocation_part AS (
    number required_number, token_id uuid, background required_flag, pool pool_part, queue_until timestamptz,
    max_tokens required_number, max_cost_usd float8, queued stage_part, started stage_part);
CREATE TYPE pg_temp.new_run_part AS (parent_id uuid, head required_blob, columns jsonb, invocation invocation_part);
CREATE TYPE pg_temp.delivery_part AS (id required_id, webhook required_text);
CREATE TYPE pg_temp.create_runs_parts AS (
    scope_id required_id, owner required_text, scope required_text, batch_id uuid, delivery delivery_part,
    runs new_run_part[]);
CREATE TYPE pg_temp.reopen_run_parts AS (
    run required_id, epoch required_number, invocation invocation_part, by_client required_flag);

CREATE TYPE pg_temp.steer_part AS (was_queued required_flag, record required_blob);
CREATE TYPE pg_temp.answer_part AS (call_id required_text, seen required_number);
CREATE TYPE pg_temp.post_parts AS (
    run required_id, letter required_blob, stops required_flag, steer steer_part, answer answer_part);
CREATE TYPE pg_temp.stop_descendants_parts AS (run required_id, epoch required_number, letter required_blob);
CREATE TYPE pg_temp.revoke_token_parts AS (token_id required_id, letter required_blob);

CREATE TYPE pg_temp.check_budget_parts AS (run required_id);
CREATE TYPE pg_temp.charge_parts AS (run required_id, usage jsonb);
CREATE TYPE pg_temp.leave_run_parts AS (run required_id, invocation required_number);
CREATE TYPE pg_temp.consume_run_parts AS (run required_id);
CREATE TYPE pg_temp.acknowledge_parts AS (ids uuid[]);
CREATE TYPE pg_temp.purge_run_parts AS (run required_id, epoch required_number);
CREATE TYPE pg_temp.abandon_run_parts AS (run required_id, epoch required_number);
CREATE TYPE pg_temp.decline_run_parts AS (run required_id, epoch required_number, why required_text);
CREATE TYPE pg_temp.tell_peers_parts AS (messages integer[]);

CREATE TYPE pg_temp.calling_run_part AS (run required_id, epoch required_number);
CREATE TYPE pg_temp.once_part AS (id required_id, fingerprint required_id, memo jsonb, caller calling_run_part);
CREATE TYPE pg_temp.for_run_part AS (run required_id, content required_blob);
CREATE TYPE pg_temp.notification_part AS (id required_id, about required_id, announcement required_blob);
CREATE TYPE pg_temp.new_part AS (name required_text, is_text required_flag, body required_blob);
CREATE TYPE pg_temp.revision_part AS (
    id required_id, kind required_text, version required_number, scope_id required_id, owner required_text,
    scope required_text, body blob, added_parts new_part[], removed_parts text[], name text, site text,
    wake_at timestamptz, events blob, log for_run_part, letter for_run_part, notification notification_part);

-- `parts` is of the type named after `op`. The write's blobs are `blob_count` of the batch's, after `blobs_before`.
CREATE TYPE pg_temp.batched_write AS (
    op required_text, parts jsonb, once once_part, revision revision_part,
    blobs_before required_number, blob_count required_number);
