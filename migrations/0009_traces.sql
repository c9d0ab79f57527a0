-- A restore of an older backup leaves this table behind. Another program's table of this name stays.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('trace_export') AND attname = 'exported_to') THEN
        DROP TABLE trace_export;
    END IF;
END $$;

-- How far the journals have been exported as traces. It has one row while traces are on.
CREATE TABLE trace_export (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    -- The position of an entry.
    exported_to bigint NOT NULL,
    -- The nodes that have traces on.
    wanted_by uuid[] NOT NULL,
    -- The node that exports what follows, for as long as it holds its lease.
    node_id uuid
);
