-- Telling a scope's client of ends and of calls that need approval.

-- Makes a notification of the notices that were gathered under `which`, and announces it with an entry.
CREATE FUNCTION pg_temp.publish(which uuid, scope uuid, kind text, partial boolean) RETURNS void AS $$
DECLARE
    place bigint := nextval('positions');
BEGIN
    INSERT INTO notifications VALUES (which, scope, place);
    INSERT INTO announcements SELECT run_id, place FROM notices WHERE notification_id = which;
    INSERT INTO entries VALUES (place, scope, NULL, NULL, convert_to(jsonb_build_object('notification', jsonb_build_object(
        'id', which, 'kind', kind, 'partial', partial, 'at', date_trunc('milliseconds', clock_timestamp()),
        'entries', ARRAY(SELECT entry FROM notices WHERE notification_id = which ORDER BY entry)))::text, 'UTF8'));
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.notify_of(run runs, entry bigint, kind text) RETURNS void AS $$
DECLARE
    notification uuid := gen_random_uuid();
BEGIN
    INSERT INTO notices VALUES (notification, entry, run.id);
    PERFORM pg_temp.publish(notification, run.scope_id, kind, false);
END $$ LANGUAGE plpgsql;

-- Reports the ends that a batch has gathered, if there are any.
CREATE FUNCTION pg_temp.report_batch(batch batches) RETURNS void AS $$
DECLARE
    notification uuid := gen_random_uuid();
BEGIN
    UPDATE notices SET notification_id = notification WHERE notification_id = batch.id;
    IF FOUND THEN
        PERFORM pg_temp.publish(notification, batch.scope_id, 'ended', batch.remaining > 0);
    END IF;
    IF batch.remaining > 0 THEN
        UPDATE batches SET wake_at = NULL, straggles = true WHERE id = batch.id;
    ELSE
        DELETE FROM batches WHERE id = batch.id;
    END IF;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.report_overdue_batches() RETURNS void AS $$
BEGIN
    PERFORM pg_temp.report_batch(batches) FROM batches WHERE wake_at <= now();
END $$ LANGUAGE plpgsql;

-- Reports the end of a run that no parent waits for, unless a caller is waiting for its result or has read it.
CREATE FUNCTION pg_temp.report_end(me jsonb, run runs, entry bigint) RETURNS void AS $$
DECLARE
    batch batches;
BEGIN
    IF run.batch_id IS NOT NULL THEN
        INSERT INTO notices SELECT run.batch_id, entry, run.id WHERE NOT run.consumed;
        UPDATE batches SET remaining = remaining - 1, wake_at = coalesce(wake_at, now() + interval '1 s'
            * (CASE WHEN straggles THEN me->'straggler_s' ELSE me->'partial_s' END)::float8)
        WHERE id = run.batch_id RETURNING * INTO batch;
        IF batch.remaining = 0 THEN
            PERFORM pg_temp.report_batch(batch);
        END IF;
    ELSIF run.consumed OR run.attendant = (me->>'id')::uuid THEN
        RETURN;
    ELSIF run.attendant IS NULL THEN
        PERFORM pg_temp.notify_of(run, entry, 'ended');
    ELSIF NOT EXISTS (SELECT FROM nodes WHERE id = run.attendant AND lease_until > now()) THEN
        UPDATE runs SET attendant = NULL WHERE id = run.id;
        PERFORM pg_temp.notify_of(run, entry, 'ended');
    END IF;
END $$ LANGUAGE plpgsql;

-- The caller who waited for an invocation has left without its result.
CREATE FUNCTION pg_temp.leave_run(op leave_run_parts) RETURNS jsonb AS $$
DECLARE
    run runs;
BEGIN
    UPDATE runs SET attendant = NULL
    WHERE id = op.run AND invocation = op.invocation AND attendant IS NOT NULL
    RETURNING * INTO run;
    IF run.outcome IS NOT NULL AND NOT run.consumed THEN
        PERFORM pg_temp.notify_of(run, position, 'ended') FROM entries WHERE run_id = run.id AND ends = run.invocation;
    END IF;
    RETURN '{}';
END $$ LANGUAGE plpgsql;

-- Takes runs out of their notifications, and removes those that are then empty.
CREATE FUNCTION pg_temp.withdraw_notices(of_runs uuid[]) RETURNS void AS $$
DECLARE
    touched uuid[] := ARRAY(SELECT notification_id FROM notices WHERE run_id = ANY (of_runs));
BEGIN
    DELETE FROM notices WHERE run_id = ANY (of_runs);
    DELETE FROM notifications
    WHERE id = ANY (touched) AND NOT EXISTS (SELECT FROM notices WHERE notification_id = notifications.id);
END $$ LANGUAGE plpgsql;

-- Deletes the notifications that are about these runs alone, and their entries.
CREATE FUNCTION pg_temp.purge_announcements(scope uuid, of_runs uuid[]) RETURNS void AS $$
DECLARE
    places bigint[] := ARRAY(SELECT position FROM announcements WHERE run_id = ANY (of_runs));
BEGIN
    DELETE FROM announcements WHERE run_id = ANY (of_runs);
    places := ARRAY(SELECT unnest(places) EXCEPT SELECT position FROM announcements WHERE position = ANY (places));
    DELETE FROM notifications WHERE scope_id = scope AND position = ANY (places);
    DELETE FROM entries WHERE position = ANY (places);
END $$ LANGUAGE plpgsql;

-- Tells a scope's streams that `tree` is gone. Purges must bound the database, so only the latest 1,000 such entries
-- stay. They have no run to be listed under in `announcements`, and are listed under the scope.
CREATE FUNCTION pg_temp.announce_purge(run runs, tree uuid[]) RETURNS void AS $$
DECLARE
    place bigint := nextval('positions');
BEGIN
    INSERT INTO announcements VALUES (run.scope_id, place);
    INSERT INTO entries
    SELECT place, id, NULL, NULL, convert_to(jsonb_build_object('events', jsonb_build_object(
        'owner', owner, 'scope', name, 'cwd', run.cwd, 'at', date_trunc('milliseconds', clock_timestamp()),
        'events', jsonb_build_array(jsonb_build_object('type', 'runs.purged', 'run_ids', tree))))::text, 'UTF8')
    FROM scopes WHERE id = run.scope_id;
    SELECT position INTO place FROM announcements WHERE run_id = run.scope_id ORDER BY position DESC OFFSET 1000 LIMIT 1;
    DELETE FROM announcements WHERE run_id = run.scope_id AND position = place;
    DELETE FROM entries WHERE position = place;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.consume_run(op consume_run_parts) RETURNS jsonb AS $$
    UPDATE runs SET consumed = true WHERE id = op.run;
    SELECT pg_temp.withdraw_notices(ARRAY[op.run::uuid]);
    SELECT '{}'::jsonb;
$$ LANGUAGE sql;

CREATE FUNCTION pg_temp.acknowledge(op acknowledge_parts) RETURNS jsonb AS $$
    WITH gone AS (
        DELETE FROM notifications WHERE id = ANY (op.ids) RETURNING id
    ), emptied AS (
        DELETE FROM notices WHERE notification_id = ANY (ARRAY(SELECT id FROM gone))
    )
    SELECT jsonb_build_object('count', count(*)) FROM gone
$$ LANGUAGE sql;
