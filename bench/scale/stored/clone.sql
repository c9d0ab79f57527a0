-- Copies the runs after position :first, :copies times. Odd copies are of the scope `crowded`, and stay in it. Even
-- ones are of the scope `quiet`, and each gets a scope of its own.
--
-- It copies every table that has a `run_id`, and every column. It names only the columns that must differ.
BEGIN;
SET LOCAL session_replication_role = replica;
SET LOCAL jit = off;

CREATE TEMP TABLE plan AS SELECT :copies AS copies, nextval('positions') AS span;
CREATE TEMP TABLE originals AS
SELECT runs.id AS original, scopes.name = 'quiet' AS moves
FROM runs JOIN scopes ON scopes.id = scope_id WHERE position > :first;

-- The copy's number takes the place of the id's time, so that ids still rise with age.
CREATE FUNCTION pg_temp.copied(id uuid, copy bigint) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN (lpad(to_hex(copy), 8, '0') || substr(id::text, 9))::uuid;

CREATE FUNCTION pg_temp.value_in_copy(name text, type regtype) RETURNS text LANGUAGE sql RETURN format(CASE
    WHEN name IN ('id', 'run_id', 'parent_id', 'root_id') AND type = 'uuid'::regtype THEN 'pg_temp.copied(%I, copy)'
    WHEN name IN ('scope_id', 'schedule_id') THEN 'CASE WHEN moves THEN pg_temp.copied(%1$I, copy) ELSE %1$I END'
    WHEN name IN ('position', 'queued_as') THEN '%I + copy * span'
    WHEN name IN ('handle', 'alias', 'name') THEN $$CASE WHEN moves THEN %1$I ELSE %1$I || '-c' || copy END$$
    WHEN name = 'ancestors' THEN 'ARRAY(SELECT pg_temp.copied(one, copy) FROM unnest(%I) one)'
    WHEN name = 'head' THEN $$convert_to(replace(replace(convert_from(%I, 'UTF8'),
        'id":"' || left(original::text, 8), 'id":"' || lpad(to_hex(copy), 8, '0')),
        '"scope":"quiet"', '"scope":"quiet-' || copy || '"'), 'UTF8')$$
    ELSE '%I'
END, name);

CREATE PROCEDURE pg_temp.multiply(target regclass, run_column text) LANGUAGE plpgsql AS $$
DECLARE
    names text;
    copied_values text;
    index record;
    indexes text[] = '{}';
    definition text;
BEGIN
    SELECT string_agg(quote_ident(attname), ', '), string_agg(pg_temp.value_in_copy(attname, atttypid), ', ')
    INTO names, copied_values
    FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = '';

    -- An index is built faster than it is kept up, and a table that was just truncated is written without WAL.
    FOR index IN SELECT indexrelid::regclass AS name FROM pg_index WHERE indrelid = target AND NOT indisunique LOOP
        indexes = indexes || pg_get_indexdef(index.name);
        EXECUTE format('DROP INDEX %s', index.name);
    END LOOP;
    EXECUTE format('CREATE TEMP TABLE seeds AS SELECT * FROM %s LEFT JOIN originals ON original = %I', target, run_column);
    EXECUTE format('TRUNCATE %s', target);
    EXECUTE format('INSERT INTO %s (%s) SELECT %2$s FROM seeds', target, names);
    EXECUTE format(
        'INSERT INTO %s (%s) SELECT copied.* FROM plan, generate_series(1, copies) copy,
            LATERAL (SELECT %s FROM seeds WHERE moves = (copy %% 2 = 0) OFFSET 0) copied',
        target, names, copied_values);
    DROP TABLE seeds;
    FOREACH definition IN ARRAY indexes LOOP
        EXECUTE definition;
    END LOOP;
END $$;

-- Their clients have long since read these.
TRUNCATE notifications, notices;

CALL pg_temp.multiply('runs', 'id');
SELECT format('CALL pg_temp.multiply(%L, %L)', table_name, column_name)
FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'run_id' \gexec

INSERT INTO scopes
SELECT copied.* FROM scopes, generate_series(2, :copies, 2) copy,
    jsonb_populate_record(scopes, jsonb_build_object('id', pg_temp.copied(id, copy), 'name', 'quiet-' || copy)) copied
WHERE scopes.name = 'quiet';

SELECT setval('positions', (copies + 1) * span) FROM plan;
COMMIT;

VACUUM ANALYZE;
CHECKPOINT;
