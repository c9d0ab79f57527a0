-- Documents, such as teams and schedules. A revision rides on any write, and the two are stored together or not at all.

-- The receipt that refuses a revision, if there is a reason to.
CREATE FUNCTION pg_temp.refuse_revision(revision jsonb) RETURNS jsonb AS $$
BEGIN
    IF coalesce((SELECT version FROM documents WHERE id = (revision->>'id')::uuid), 0) <> (revision->'version')::bigint THEN
        RETURN '{"refused": "changed"}';
    END IF;
    PERFORM FROM documents
    WHERE scope_id = (revision->>'scope_id')::uuid AND kind = revision->>'kind' AND name = revision->>'name'
        AND id <> (revision->>'id')::uuid;
    RETURN CASE WHEN FOUND THEN '{"refused": "duplicate_name"}'::jsonb END;
END $$ LANGUAGE plpgsql;

-- `body`, `events`, `records`, `letter` and `announcement` in the revision are indexes of blobs, where it has them.
CREATE FUNCTION pg_temp.revise(revision jsonb, blobs bytea[]) RETURNS void AS $$
DECLARE
    scope uuid := revision->>'scope_id';
    place bigint;
BEGIN
    INSERT INTO scopes VALUES (scope, revision->>'owner', revision->>'scope') ON CONFLICT DO NOTHING;
    IF NOT revision ? 'body' THEN
        DELETE FROM documents WHERE id = (revision->>'id')::uuid;
    ELSE
        INSERT INTO documents VALUES (
            (revision->>'id')::uuid, revision->>'kind', scope,
            CASE WHEN revision->'version' = '0' THEN nextval('positions') ELSE 0 END, 1,
            revision->>'name', revision->>'site', (revision->>'wake_at')::timestamptz, blobs[(revision->'body')::integer])
        ON CONFLICT (id) DO UPDATE SET
            version = documents.version + 1, name = excluded.name,
            site = excluded.site, wake_at = excluded.wake_at, body = excluded.body;
    END IF;
    IF revision ? 'events' THEN
        INSERT INTO entries VALUES (nextval('positions'), scope, NULL, NULL, blobs[(revision->'events')::integer]);
    END IF;
    IF revision ? 'records' THEN
        PERFORM pg_temp.add_entry(runs, blobs[(revision->'records')::integer], NULL)
        FROM runs WHERE id = (revision->>'log')::uuid;
    END IF;
    IF revision ? 'letter' THEN
        PERFORM pg_temp.send((revision->>'nudge')::uuid, blobs[(revision->'letter')::integer], false, NULL);
    END IF;
    FOR i IN 0 .. jsonb_array_length(revision->'notifications') - 1 LOOP
        place := nextval('positions');
        INSERT INTO notifications VALUES ((revision->'notifications'->i->>'id')::uuid, scope, place);
        INSERT INTO announcements VALUES ((revision->'notifications'->i->>'about')::uuid, place);
        INSERT INTO entries
        VALUES (place, scope, NULL, NULL, blobs[(revision->'notifications'->i->'announcement')::integer]);
    END LOOP;
END $$ LANGUAGE plpgsql;
