-- Counting what model calls use, and the budgets that several runs share.

CREATE FUNCTION pg_temp.add_usage(a jsonb, b jsonb) RETURNS jsonb AS $$
    SELECT jsonb_object_agg(key, (a->key)::bigint + (b->key)::bigint) || jsonb_build_object(
        'cost_usd', (a->>'cost_usd')::float8 + (b->>'cost_usd')::float8,
        'estimated', (a->'estimated')::boolean OR (b->'estimated')::boolean)
    FROM unnest('{input, output, cache_read, cache_write, total}'::text[]) key
$$ LANGUAGE sql IMMUTABLE STRICT;

CREATE FUNCTION pg_temp.count_usage(run runs, used jsonb) RETURNS void AS $$
DECLARE
    cost float8 := used->>'cost_usd';
BEGIN
    INSERT INTO usage VALUES (
        run.scope_id, date_trunc('minute', now()), run.agent, run.model, (used->'input')::bigint,
        (used->'output')::bigint, (used->'cache_read')::bigint, (used->'cache_write')::bigint, cost,
        (used->'estimated')::boolean)
    ON CONFLICT (scope_id, minute, agent, model) DO UPDATE SET
        input = usage.input + excluded.input,
        output = usage.output + excluded.output,
        cache_read = usage.cache_read + excluded.cache_read,
        cache_write = usage.cache_write + excluded.cache_write,
        cost_usd = usage.cost_usd + excluded.cost_usd,
        estimated = usage.estimated OR excluded.estimated;
    IF run.parent_id IS NOT NULL THEN
        UPDATE runs SET below = coalesce(pg_temp.add_usage(below, used), used) WHERE id = ANY (run.ancestors);
    END IF;
    IF cost > 0 THEN
        INSERT INTO daily_costs
        VALUES (current_date, coalesce(run.token_id, '00000000-0000-0000-0000-000000000000'), cost)
        ON CONFLICT (day, token_id) DO UPDATE SET cost_usd = daily_costs.cost_usd + excluded.cost_usd;
    END IF;
END $$ LANGUAGE plpgsql;

-- Says which budget above a run is spent, if one is: an ancestor's, or one of today's caps.
CREATE FUNCTION pg_temp.spent_above(me jsonb, token uuid, above uuid[]) RETURNS text AS $$
DECLARE
    cap float8 := me->>'max_cost_usd_per_day';
    spender uuid;
BEGIN
    IF above <> '{}' THEN
        SELECT id INTO spender FROM runs WHERE id = ANY (above) AND (
            tokens + coalesce((below->'total')::bigint, 0) >= max_tokens
            OR cost_usd + coalesce((below->>'cost_usd')::float8, 0) >= max_cost_usd);
        IF FOUND THEN
            RETURN format('the budget of run %s, which covers everything under it, is spent', spender);
        END IF;
    END IF;
    IF cap IS NOT NULL THEN
        IF (SELECT sum(cost_usd) FROM daily_costs WHERE day = current_date) >= cap THEN
            RETURN format('the server has spent its max_cost_usd_per_day of %s; that resets at midnight UTC', cap);
        END IF;
    END IF;
    IF token IS NOT NULL THEN
        SELECT max_cost_usd_per_day INTO cap FROM tokens JOIN daily_costs ON token_id = id AND day = current_date
        WHERE id = token AND cost_usd >= max_cost_usd_per_day;
        IF FOUND THEN
            RETURN format('the token has spent its max_cost_usd_per_day of %s; that resets at midnight UTC', cap);
        END IF;
    END IF;
    RETURN NULL;
END $$ LANGUAGE plpgsql;

-- For a model call that no driver makes.
CREATE FUNCTION pg_temp.check_budget(me jsonb, op jsonb) RETURNS jsonb AS $$
    SELECT coalesce(
        (SELECT jsonb_build_object('refused', 'spent', 'spent', spent)
         FROM runs, pg_temp.spent_above(me, token_id, ancestors) spent
         WHERE id = (op->>'run')::uuid AND spent IS NOT NULL),
        '{}')
$$ LANGUAGE sql;

-- Counts such a call in the totals and the budgets above a run whose journal cannot take it.
CREATE FUNCTION pg_temp.charge(op jsonb) RETURNS jsonb AS $$
    SELECT pg_temp.count_usage(runs, op->'usage') FROM runs WHERE id = (op->>'run')::uuid;
    SELECT '{}'::jsonb;
$$ LANGUAGE sql;
