-- Counting what model calls use, and the budgets that several runs share.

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
    IF cost > 0 THEN
        INSERT INTO daily_costs
        VALUES (current_date, coalesce(run.token_id, '00000000-0000-0000-0000-000000000000'), cost)
        ON CONFLICT (day, token_id) DO UPDATE SET cost_usd = daily_costs.cost_usd + excluded.cost_usd;
    END IF;
END $$ LANGUAGE plpgsql;

-- Says which of today's caps is reached, if one is.
CREATE FUNCTION pg_temp.spent_today(me jsonb, token uuid) RETURNS text AS $$
DECLARE
    cap float8 := me->>'max_cost_usd_per_day';
BEGIN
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
