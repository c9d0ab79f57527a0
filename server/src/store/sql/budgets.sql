-- Counting what model calls use, and the budgets that several runs share.

CREATE FUNCTION pg_temp.add_usage(a jsonb, b jsonb) RETURNS jsonb AS $$
    SELECT jsonb_object_agg(key, (a->key)::bigint + (b->key)::bigint) || jsonb_build_object(
        'cost_usd', (a->>'cost_usd')::float8 + (b->>'cost_usd')::float8,
        'estimated', (a->'estimated')::boolean OR (b->'estimated')::boolean)
    FROM unnest('{input, output, cache_read, cache_write, total}'::text[]) key
$$ LANGUAGE sql IMMUTABLE STRICT;

-- A cost as it is compared with a cap. An unknown cost could be of any size, so it counts as infinite.
CREATE FUNCTION pg_temp.at_most(cost float8) RETURNS float8 AS $$
    SELECT coalesce(cost, 'infinity')
$$ LANGUAGE sql IMMUTABLE;

-- Adds what each of `spenders` has `used`, if anything, to the totals that outlive it.
CREATE FUNCTION pg_temp.add_to_totals(me jsonb, spenders runs[], used jsonb[]) RETURNS void AS $$
BEGIN
    WITH calls AS (
        SELECT (run).scope_id, (run).agent, (run).model, (run).token_id, it, (it->>'cost_usd')::float8 AS cost,
            coalesce((run).schedule_id, CASE WHEN (run).parent_id IS NOT NULL THEN
                (SELECT schedule_id FROM runs WHERE id = ANY ((run).ancestors) AND parent_id IS NULL)
            END, '00000000-0000-0000-0000-000000000000') AS schedule_id
        FROM (SELECT unnest(spenders) AS run, unnest(used) AS it) listed WHERE it IS NOT NULL
    ), daily AS (
        INSERT INTO daily_costs
        SELECT current_date, coalesce(token_id, '00000000-0000-0000-0000-000000000000'), sum(pg_temp.at_most(cost))
        FROM calls
        -- A model with no price is allowed where no cap applies, and must not spend a cap that is set later that day.
        WHERE cost > 0 OR cost IS NULL AND coalesce(
            (me->>'max_cost_usd_per_day')::float8, (SELECT max_cost_usd_per_day FROM tokens WHERE id = token_id)) IS NOT NULL
        GROUP BY token_id
        ON CONFLICT (day, token_id) DO UPDATE SET cost_usd = daily_costs.cost_usd + excluded.cost_usd
    )
    INSERT INTO usage
    SELECT scope_id, date_trunc('minute', now()), agent, model, sum((it->'input')::bigint),
        sum((it->'output')::bigint), sum((it->'cache_read')::bigint), sum((it->'cache_write')::bigint),
        CASE WHEN every(cost IS NOT NULL) THEN sum(cost) END, bool_or((it->'estimated')::boolean), schedule_id,
        coalesce(sum(cost), 0)
    FROM calls GROUP BY scope_id, agent, model, schedule_id
    ON CONFLICT (scope_id, minute, agent, model, schedule_id) DO UPDATE SET
        input = usage.input + excluded.input,
        output = usage.output + excluded.output,
        cache_read = usage.cache_read + excluded.cache_read,
        cache_write = usage.cache_write + excluded.cache_write,
        cost_usd = usage.cost_usd + excluded.cost_usd,
        known_cost_usd = usage.known_cost_usd + excluded.known_cost_usd,
        estimated = usage.estimated OR excluded.estimated;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.add_to_ancestors(run runs, used jsonb) RETURNS void AS $$
BEGIN
    UPDATE runs SET below = coalesce(pg_temp.add_usage(below, used), used) WHERE id = ANY (run.ancestors);
END $$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.count_usage(me jsonb, run runs, used jsonb) RETURNS void AS $$
    SELECT pg_temp.add_to_totals(me, ARRAY[run], ARRAY[used]), pg_temp.add_to_ancestors(run, used)
$$ LANGUAGE sql;

-- Says which of a run's own budgets is spent, if one is. They cover everything under it too.
CREATE FUNCTION pg_temp.spent_own(run runs) RETURNS text AS $$
DECLARE
    tokens bigint := run.tokens + coalesce((run.below->'total')::bigint, 0);
    cost float8 := run.cost_usd + (coalesce(run.below, '{"cost_usd": 0}')->>'cost_usd')::float8;
BEGIN
    IF tokens >= run.max_tokens THEN
        RETURN format('it has used %s tokens, and max_tokens is %s', tokens, run.max_tokens);
    ELSIF pg_temp.at_most(cost) >= run.max_cost_usd THEN
        -- A cost limit is refused for a model with no price, so an unknown cost here means that a price was removed.
        RETURN format('%s, and max_cost_usd is %s',
            coalesce('it has cost $' || round(cost::numeric, 4), 'its cost is no longer known'), run.max_cost_usd::numeric);
    END IF;
    RETURN NULL;
END $$ LANGUAGE plpgsql;

-- Says which budget above a run is spent, if one is: an ancestor's, or one of today's caps.
CREATE FUNCTION pg_temp.spent_above(me jsonb, token uuid, above uuid[]) RETURNS text AS $$
DECLARE
    cap float8 := me->>'max_cost_usd_per_day';
    spender uuid;
BEGIN
    IF above <> '{}' THEN
        SELECT id INTO spender FROM runs WHERE id = ANY (above) AND pg_temp.spent_own(runs) IS NOT NULL;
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

-- Says why a run may make no more model calls, if it may not.
CREATE FUNCTION pg_temp.spent(me jsonb, run runs) RETURNS text AS $$
    SELECT coalesce(pg_temp.spent_own(run), pg_temp.spent_above(me, run.token_id, run.ancestors))
$$ LANGUAGE sql;

-- For a model call that no driver makes.
CREATE FUNCTION pg_temp.check_budget(me jsonb, op check_budget_parts) RETURNS jsonb AS $$
    SELECT coalesce(
        (SELECT jsonb_build_object('refused', 'spent', 'spent', spent)
         FROM runs, pg_temp.spent(me, runs) spent
         WHERE id = op.run AND spent IS NOT NULL),
        '{}')
$$ LANGUAGE sql;

-- Counts such a call in the totals and the budgets above a run whose journal cannot take it.
CREATE FUNCTION pg_temp.charge(me jsonb, op charge_parts) RETURNS jsonb AS $$
    SELECT pg_temp.count_usage(me, runs, op.usage) FROM runs WHERE id = op.run;
    SELECT '{}'::jsonb;
$$ LANGUAGE sql;
