-- Documents, such as teams and schedules. Any write may carry a revision, and both are stored or neither is.

-- The receipt that refuses a revision, if there is a reason to.
CREATE FUNCTION pg_temp.refuse_revision(revision revision_part) RETURNS jsonb AS $$
BEGIN
    IF coalesce((SELECT version FROM documents WHERE id = revision.id), 0) <> revision.version THEN
        RETURN '{"refused": "changed"}';
    END IF;
    PERFORM FROM documents
    WHERE scope_id = revision.scope_id AND kind = revision.kind AND name = revision.name AND id <> revision.id;
    RETURN CASE WHEN FOUND THEN '{"refused": "duplicate_name"}'::jsonb END;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.revise(revision revision_part, blobs bytea[]) RETURNS void AS $$
DECLARE
    notification notification_part := revision.notification;
    place bigint;
BEGIN
    INSERT INTO scopes VALUES (revision.scope_id, revision.owner, revision.scope) ON CONFLICT DO NOTHING;
    IF revision.body IS NULL THEN
        DELETE FROM documents WHERE id = revision.id;
        DELETE FROM document_parts WHERE document_id = revision.id;
    ELSE
        INSERT INTO documents VALUES (
            revision.id, revision.kind, revision.scope_id,
            CASE WHEN revision.version = 0 THEN nextval('positions') ELSE 0 END, 1,
            revision.name, revision.site, revision.wake_at, blobs[revision.body])
        ON CONFLICT (id) DO UPDATE SET
            version = documents.version + 1, name = excluded.name,
            site = excluded.site, wake_at = excluded.wake_at, body = excluded.body;
    END IF;
    IF revision.removed_parts <> '{}' THEN
        DELETE FROM document_parts WHERE document_id = revision.id AND name = ANY (revision.removed_parts);
    END IF;
    IF cardinality(revision.added_parts) > 0 THEN
        INSERT INTO document_parts
        SELECT revision.id, part.name, revision.version + 1, part.ordinality, part.is_text, blobs[part.body]
        FROM unnest(revision.added_parts) WITH ORDINALITY part;
    END IF;
    IF revision.events IS NOT NULL THEN
        INSERT INTO entries VALUES (nextval('positions'), revision.scope_id, NULL, NULL, blobs[revision.events]);
    END IF;
    IF (revision.log).run IS NOT NULL THEN
        PERFORM pg_temp.add_entry(runs, blobs[(revision.log).content], NULL) FROM runs WHERE id = (revision.log).run;
    END IF;
    IF (revision.letter).run IS NOT NULL THEN
        PERFORM pg_temp.send((revision.letter).run, blobs[(revision.letter).content], false, NULL);
    END IF;
    IF notification.id IS NOT NULL THEN
        place := nextval('positions');
        INSERT INTO notifications VALUES (notification.id, revision.scope_id, place);
        INSERT INTO announcements VALUES (notification.about, place);
        INSERT INTO entries VALUES (place, revision.scope_id, NULL, NULL, blobs[notification.announcement]);
    END IF;
END $$ LANGUAGE plpgsql;
