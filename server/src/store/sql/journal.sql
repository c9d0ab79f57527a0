-- Adding to a run's journal.

-- What the view `pg_sequences` shows, without the cost of a query.
CREATE FUNCTION pg_temp.latest_position() RETURNS bigint AS $$
    SELECT coalesce(pg_sequence_last_value('positions'), 0)
$$ LANGUAGE sql;

CREATE FUNCTION pg_temp.add_entry(run runs, lines bytea, invocation_ended integer) RETURNS bigint AS $$
DECLARE
    place bigint := nextval('positions');
BEGIN
    INSERT INTO entries VALUES (place, run.scope_id, run.id, invocation_ended, lines);
    RETURN place;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.set_incidents(run uuid, list bytea) RETURNS void AS $$
    INSERT INTO run_incidents VALUES (run, list) ON CONFLICT (run_id) DO UPDATE SET incidents = list
$$ LANGUAGE sql;

-- A receipt's list of entries, for a write that stores at most one.
CREATE FUNCTION pg_temp.placed_at(entry bigint) RETURNS jsonb AS $$
    SELECT CASE WHEN entry IS NULL THEN '[]' ELSE jsonb_build_array(jsonb_build_object('position', entry)) END
$$ LANGUAGE sql STABLE;

CREATE FUNCTION pg_temp.is_live(run uuid) RETURNS boolean AS $$
BEGIN
    RETURN EXISTS (SELECT FROM runs WHERE id = run AND outcome IS NULL);
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.descendants_of(run runs) RETURNS SETOF runs AS $$
    SELECT * FROM runs
    WHERE parent_id IS NOT NULL AND ancestors[1] = coalesce(run.ancestors[1], run.id) AND run.id = ANY (ancestors)
$$ LANGUAGE sql STABLE;

-- Applies all the appends among `writes` in one statement, since starting a statement costs more than a row of it does.
-- Returns their receipts, each at the index of its write. It leaves out those that it must refuse.
CREATE FUNCTION pg_temp.append_all(me jsonb, writes jsonb, blobs bytea[]) RETURNS jsonb[] AS $$
DECLARE
    indexes integer[];
    ops append_parts[];
    bases integer[];
    moved runs[];
    entries bigint[];
    used jsonb[];
    receipts jsonb[];
BEGIN
    WITH asked AS MATERIALIZED (
        SELECT ordinality - 1 AS index, (write->'blobs_before')::integer AS base,
            jsonb_populate_record(NULL::append_parts, write->'parts') AS op
        FROM jsonb_array_elements(writes) WITH ORDINALITY listed (write) WHERE write->>'op' = 'append'
    ), updated AS (
        UPDATE runs SET
            status = blobs[base + (op).status],
            model = coalesce((op).changed_model, model),
            phase = (op).phase,
            outcome = (op).outcome,
            ended_at = CASE WHEN (op).outcome IS NOT NULL THEN now() END,
            stopping = stopping AND (op).outcome IS NULL,
            declined_by = NULL, declined_at = NULL, declined_for = NULL,
            tokens = (op).tokens,
            cost_usd = (op).cost_usd,
            node_id = CASE WHEN (op).release IS NULL THEN node_id END,
            ready = admitted AND (op).release.ready IS TRUE,
            wake_at = (op).release.wake_at
        FROM asked
        -- The epoch fences, not the clock: a node that was frozen cannot tell that its lease has run out.
        -- With a plain `id = (op).run`, a plan that was made while there were few runs would read them all.
        WHERE id = ANY (ARRAY[(op).run::uuid]) AND epoch = (op).epoch
            AND ((op).release IS NULL OR mail <= (op).release.seen)
        RETURNING index, op, base, runs AS run, id, scope_id,
            CASE WHEN (op).outcome IS NOT NULL THEN invocation END AS ends,
            CASE WHEN length(blobs[base + (op).records]) > 0 THEN nextval('positions') END AS entry
    ), journaled AS (
        INSERT INTO entries
        SELECT entry, scope_id, id, ends, blobs[base + (op).records] FROM updated WHERE entry IS NOT NULL
    )
    SELECT array_agg(index), array_agg(op), array_agg(base), array_agg(run), array_agg(entry), array_agg((op).usage)
    INTO indexes, ops, bases, moved, entries, used FROM updated;
    IF indexes IS NULL THEN
        RETURN NULL;
    END IF;

    IF num_nonnulls(VARIADIC used) > 0 THEN
        PERFORM pg_temp.add_to_totals(me, moved, used);
    END IF;
    FOR i IN 1 .. cardinality(indexes) LOOP
        receipts[indexes[i]] := pg_temp.follow_append(me, ops[i], moved[i], entries[i], blobs, bases[i]);
    END LOOP;
    RETURN receipts;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.refuse_append(op append_parts) RETURNS jsonb AS $$
    SELECT coalesce(
        (SELECT jsonb_build_object('refused', 'mail', 'mail', mail) FROM runs
         WHERE id = op.run AND epoch = op.epoch),
        '{"refused": "fenced"}')
$$ LANGUAGE sql;

-- What an owner's write entails beyond its run's row and entry. Its blobs follow the first `base` of `blobs`.
CREATE FUNCTION pg_temp.follow_append(me jsonb, op append_parts, run runs, entry bigint, blobs bytea[], base integer)
RETURNS jsonb AS $$
DECLARE
    ends boolean := run.outcome IS NOT NULL;
    releases boolean := (op.release).seen IS NOT NULL;
    wakes boolean;
BEGIN
    IF (op.resolution).head IS NOT NULL THEN
        UPDATE runs SET
            resolved_at = entry, admitted_head = head, head = blobs[base + (op.resolution).head],
            agent = (op.resolution).agent, model = (op.resolution).model,
            -- The new terms come from the head, which lacks the task.
            terms = terms || (op.resolution).terms::tsvector,
            max_tokens = (op.resolution).token_budget, max_cost_usd = (op.resolution).cost_budget
        WHERE id = run.id;
    END IF;
    IF op.incidents IS NOT NULL THEN
        PERFORM pg_temp.set_incidents(run.id, blobs[base + op.incidents]);
    END IF;
    IF op.taken <> '{}' OR (ends AND run.mail > 0) THEN
        DELETE FROM letters WHERE run_id = run.id AND (ends OR id = ANY (op.taken));
    END IF;
    IF run.parent_id IS NOT NULL AND op.usage IS NOT NULL THEN
        PERFORM pg_temp.add_to_ancestors(run, op.usage);
    END IF;
    IF op.seeks_approval THEN
        PERFORM pg_temp.notify_of(run, entry, 'approval');
    END IF;

    wakes := run.ready;
    IF ends OR op.dequeues THEN
        wakes := pg_temp.adjust_pool(
            me, run.pool_id, (ends AND run.admitted)::integer, op.dequeues::boolean::integer) OR wakes;
    END IF;
    IF op.letter_above IS NOT NULL THEN
        PERFORM pg_temp.send(id, blobs[base + op.letter_above], false, NULL) FROM runs
        WHERE id = ANY (run.ancestors) AND kind = 'agent';
        wakes := true;
    END IF;
    -- An end and its delivery are one commit.
    -- A child that a client has resumed may have no parent left to tell.
    IF ends AND run.parent_id IS NOT NULL AND pg_temp.is_live(run.parent_id) THEN
        PERFORM pg_temp.send(run.parent_id, blobs[base + op.letter_to_parent], false, NULL);
        wakes := true;
        IF run.resumed_by_client THEN
            PERFORM pg_temp.report_end(me, run, entry);
        END IF;
    ELSIF ends AND run.kind <> 'team' THEN
        PERFORM pg_temp.report_end(me, run, entry);
    END IF;
    IF ends AND num_nonnulls(run.webhook, run.delivery_id, run.schedule_id) > 0 THEN
        PERFORM pg_temp.pass_on_end(run, entry);
    END IF;

    RETURN jsonb_build_object(
        'placed', pg_temp.placed_at(entry), 'mail', run.mail, 'wakes', wakes, 'below', run.below,
        'room', releases::integer,
        'spent', CASE WHEN NOT releases THEN pg_temp.spent(me, run) END);
END $$ LANGUAGE plpgsql;

-- Adds to the journal of a run that has ended, and that is still as the caller read it.
CREATE FUNCTION pg_temp.annotate(me jsonb, op annotate_parts, blobs bytea[]) RETURNS jsonb AS $$
DECLARE
    run runs;
BEGIN
    UPDATE runs SET
        status = blobs[op.status], epoch = epoch + 1, evicted = op.evicted, tokens = op.tokens, cost_usd = op.cost_usd
    WHERE id = op.run AND epoch = op.epoch AND outcome IS NOT NULL
    RETURNING * INTO run;
    IF NOT FOUND THEN
        RETURN '{"refused": "changed"}';
    END IF;
    IF op.usage IS NOT NULL THEN
        PERFORM pg_temp.count_usage(me, run, op.usage);
    END IF;
    IF op.incidents IS NOT NULL THEN
        PERFORM pg_temp.set_incidents(run.id, blobs[op.incidents]);
    END IF;
    RETURN jsonb_build_object('placed', pg_temp.placed_at(pg_temp.add_entry(run, blobs[op.records], NULL)));
END $$ LANGUAGE plpgsql;

-- Deletes all that is stored of an ended run and of those under it. Usage totals stay, in its ancestors too.
CREATE FUNCTION pg_temp.purge_run(op purge_run_parts) RETURNS jsonb AS $$
DECLARE
    run runs;
    tree uuid[];
BEGIN
    SELECT * INTO run FROM runs WHERE id = op.run AND epoch = op.epoch AND outcome IS NOT NULL;
    IF NOT FOUND THEN
        RETURN '{"refused": "changed"}';
    END IF;
    tree := run.id || ARRAY(SELECT id FROM pg_temp.descendants_of(run));
    IF EXISTS (SELECT FROM runs WHERE id = ANY (tree) AND outcome IS NULL) THEN
        RETURN '{"refused": "descendant_live"}';
    END IF;
    PERFORM pg_temp.withdraw_notices(tree);
    PERFORM pg_temp.purge_announcements(run.scope_id, tree);
    PERFORM pg_temp.announce_purge(run, tree);
    IF run.kind = 'team' THEN
        -- Only a team's memos hold what somebody wrote.
        DELETE FROM idempotency_keys WHERE caller_id = ANY (tree);
    END IF;
    DELETE FROM names WHERE scope_id = run.scope_id AND name = run.handle;
    DELETE FROM names WHERE scope_id = run.scope_id AND name = run.alias;
    DELETE FROM documents WHERE id = ANY (tree);
    DELETE FROM document_parts WHERE document_id = ANY (tree);
    DELETE FROM entries WHERE run_id = ANY (tree);
    DELETE FROM run_incidents WHERE run_id = ANY (tree);
    DELETE FROM parcels WHERE clone_id = ANY (tree);
    -- The pool of a run's children has its id.
    DELETE FROM pools WHERE id = ANY (tree);
    DELETE FROM runs WHERE id = ANY (tree);
    -- Only now, since a snapshot that is being stored holds the run's row.
    DELETE FROM run_snapshots WHERE run_id = ANY (tree);
    DELETE FROM uploads WHERE clone_ids && tree AND NOT EXISTS (SELECT FROM runs WHERE runs.id = ANY (clone_ids));
    RETURN '{}';
END $$ LANGUAGE plpgsql;
