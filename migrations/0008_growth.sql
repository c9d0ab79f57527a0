-- What keeps the cost of a read or a small write apart from the size of a run or a team.

-- A batch that is being committed ends first, and cannot deadlock with the statements below.
SELECT pg_advisory_xact_lock(hashtext('subagentd'), 'runs'::regclass::integer);

-- A restore of an older backup leaves these tables behind. Another program's tables of these names stay.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('document_parts') AND attname = 'added_in') THEN
        DROP TABLE run_snapshots, run_incidents, document_parts;
    END IF;
END $$;

-- The fold of a long journal up to one of its entries. It only saves time, so any row may be deleted.
CREATE TABLE run_snapshots (
    run_id uuid PRIMARY KEY,
    position bigint NOT NULL,
    -- The build of subagentd that wrote it. No other reads it.
    version text NOT NULL,
    state bytea NOT NULL
);

-- All of a run's incidents, stored with the step that changes one. A run with no row has never had any.
CREATE TABLE run_incidents (
    run_id uuid PRIMARY KEY,
    -- NULL for a run that is older than this table, until somebody has folded its journal.
    incidents bytea
);
INSERT INTO run_incidents SELECT id FROM runs;

-- The items of a document's lists. A team that is older than this table has them in its body until its next change.
CREATE TABLE document_parts (
    document_id uuid NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- The version of the document that added it, and its place among the parts that came with it.
    added_in bigint NOT NULL,
    place integer NOT NULL,
    -- It is read only when it is asked for.
    is_text boolean NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (document_id, name)
);

-- The cost of those of a row's calls that had a price.
ALTER TABLE usage ADD known_cost_usd double precision NOT NULL DEFAULT 0;
UPDATE usage SET known_cost_usd = cost_usd WHERE cost_usd > 0;

-- A compressed entry of a few KB then stays in its row, not in three rows of the TOAST table.
ALTER TABLE entries ALTER records SET STORAGE MAIN;

DO $$
BEGIN
    ALTER TABLE run_snapshots ALTER state SET COMPRESSION lz4;
    ALTER TABLE run_incidents ALTER incidents SET COMPRESSION lz4;
    ALTER TABLE document_parts ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- This Postgres was built without lz4, and keeps its default.
END $$;
