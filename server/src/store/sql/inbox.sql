-- Posting to a run's inbox.

-- Posts a letter to a live run. If nobody owns the run, an urgent letter has it looked at even while it is queued.
CREATE FUNCTION pg_temp.send(recipient uuid, letter bytea, urgent boolean) RETURNS void AS $$
BEGIN
    WITH woken AS (
        UPDATE runs SET
            mail = nextval('positions'),
            ready = node_id IS NULL AND admitted,
            wake_at = CASE WHEN node_id IS NULL AND urgent THEN now() ELSE wake_at END
        WHERE id = recipient AND outcome IS NULL
        RETURNING id, mail
    )
    INSERT INTO letters SELECT id, mail, letter FROM woken;
END $$ LANGUAGE plpgsql;

-- The blobs are the letter and, if there is one, the record of its acceptance. `queued` is what the sender has seen,
-- and may have promised.
CREATE FUNCTION pg_temp.post(op jsonb, blobs bytea[]) RETURNS jsonb AS $$
DECLARE
    run runs;
BEGIN
    SELECT * INTO run FROM runs WHERE id = (op->>'run')::uuid AND outcome IS NULL;
    IF NOT FOUND OR (run.phase = 'queued') <> (op->>'queued')::boolean THEN
        RETURN '{"refused": "changed"}';
    END IF;
    IF NOT (op->'urgent')::boolean THEN
        IF (SELECT count(*) FROM letters WHERE run_id = run.id) >= (op->'max_letters')::integer THEN
            RETURN '{"refused": "inbox_full"}';
        END IF;
    END IF;
    PERFORM pg_temp.send(run.id, blobs[1], (op->'urgent')::boolean);
    RETURN jsonb_build_object('stirs', true, 'placed', CASE
        WHEN blobs[2] IS NULL THEN '[]'
        ELSE jsonb_build_array(jsonb_build_object('position', pg_temp.add_entry(run, blobs[2], NULL))) END);
END $$ LANGUAGE plpgsql;

-- The latest letter of each of a node's runs that has any.
CREATE FUNCTION pg_temp.unread_mail(node uuid) RETURNS jsonb AS $$
BEGIN
    RETURN jsonb_build_object('mail', ARRAY(
        SELECT jsonb_build_array(id, mail) FROM runs
        WHERE id = ANY (ARRAY(SELECT DISTINCT run_id FROM letters)) AND (node_id = node) IS TRUE));
END $$ LANGUAGE plpgsql;

-- Revokes a token, and posts the blob, a stop, to its runs.
CREATE FUNCTION pg_temp.revoke_token(op jsonb, blobs bytea[]) RETURNS jsonb AS $$
    UPDATE tokens SET revoked_at = now() WHERE id = (op->>'token_id')::uuid AND revoked_at IS NULL;
    SELECT pg_temp.send(id, blobs[1], true) FROM runs WHERE token_id = (op->>'token_id')::uuid AND outcome IS NULL;
    SELECT '{"stirs": true}'::jsonb;
$$ LANGUAGE sql;
