-- A run's owner adds to its journal.

CREATE FUNCTION pg_temp.add_entry(run runs, lines bytea, invocation_ended integer) RETURNS bigint AS $$
DECLARE
    place bigint := nextval('positions');
BEGIN
    INSERT INTO entries VALUES (place, run.scope_id, run.id, invocation_ended, lines);
    RETURN place;
END $$ LANGUAGE plpgsql;

-- The blobs are the records, which may be none, and the status after them.
CREATE FUNCTION pg_temp.append(me jsonb, op jsonb, blobs bytea[]) RETURNS jsonb AS $$
DECLARE
    releases boolean := op ? 'release';
    ends boolean := op->>'outcome' IS NOT NULL;
    run runs;
    placed jsonb := '[]';
    stirs boolean;
BEGIN
    -- The epoch fences, not the clock: a node that was frozen cannot tell that its lease has run out.
    UPDATE runs SET
        status = blobs[2],
        phase = op->>'phase',
        outcome = op->>'outcome',
        node_id = CASE WHEN NOT releases THEN node_id END,
        ready = releases AND admitted AND (op->'release'->'ready')::boolean,
        wake_at = (op->'release'->>'wake_at')::timestamptz
    WHERE id = (op->>'run')::uuid AND epoch = (op->'epoch')::bigint
        AND (NOT releases OR mail <= (op->'release'->'seen')::bigint)
    RETURNING * INTO run;
    IF NOT FOUND THEN
        RETURN coalesce(
            (SELECT jsonb_build_object('refused', 'mail', 'mail', mail) FROM runs
             WHERE id = (op->>'run')::uuid AND epoch = (op->'epoch')::bigint),
            '{"refused": "fenced"}');
    END IF;

    IF length(blobs[1]) > 0 THEN
        placed := jsonb_build_array(jsonb_build_object(
            'position', pg_temp.add_entry(run, blobs[1], CASE WHEN ends THEN (op->'invocation')::integer END)));
    END IF;
    IF op ? 'taken' THEN
        DELETE FROM letters WHERE run_id = run.id AND id = ANY (ARRAY(SELECT jsonb_array_elements(op->'taken')::bigint));
    END IF;
    IF op ? 'usage' THEN
        PERFORM pg_temp.count_usage(run, op->'usage');
    END IF;
    stirs := run.ready;
    IF ends OR (op->'dequeues')::boolean THEN
        stirs := pg_temp.adjust_pool(
            me, run.pool_id, (ends AND run.admitted)::integer, (op->'dequeues')::boolean::integer) OR stirs;
    END IF;
    RETURN jsonb_build_object(
        'placed', placed, 'mail', run.mail, 'stirs', stirs, 'room', releases::integer,
        'spent', CASE WHEN NOT releases THEN pg_temp.spent_today(me, run.token_id) END);
END $$ LANGUAGE plpgsql;
