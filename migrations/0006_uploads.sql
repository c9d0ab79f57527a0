-- A restore of an older backup leaves this table behind. Another program's table of this name stays.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('uploads') AND attname = 'clone_ids') THEN
        DROP TABLE uploads;
    END IF;
END $$;

-- Parts of the git packs that clients have sent of their checkouts.
CREATE TABLE uploads (
    id uuid PRIMARY KEY,
    owner text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- The runs whose clones are made from it. It goes with the last of them.
    clone_ids uuid[] NOT NULL DEFAULT '{}',
    content bytea NOT NULL
);
-- A pack is compressed already.
ALTER TABLE uploads ALTER content SET STORAGE EXTERNAL;
CREATE INDEX uploads_by_clone ON uploads USING gin (clone_ids);
CREATE INDEX uploads_by_owner ON uploads (owner);
