-- Sets up a writer's connection.
--
-- The files of this folder create the write path as temporary functions. They belong to the connection, so each node
-- runs the version that it was built with, and changing one needs no migration.

-- Each statement is planned once, perhaps while its table is still empty, so the plan must not depend on its size.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;

-- Each statement must see what was committed while its batch waited for the lock.
SET default_transaction_isolation = 'read committed';
SET timezone = 'UTC';

-- Acknowledged means flushed, whatever the server's default is. Stricter settings stay.
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
