-- The views. Every upgrade makes them anew. DuckDB 1.0 must be able to run them, and it has no function `if`.

-- A monitor's clock runs on from its last run, so that segments turn stale when the runs stop, too.
CREATE VIEW freshness AS
SELECT
    s.monitor,
    s.segment,
    s.last_curve,
    CASE WHEN m.period_seconds IS NOT NULL THEN greatest(
        (epoch_us(m.clock) + epoch_us(now()) - epoch_us(m.checked_at)
            - epoch_us(coalesce(s.last_curve, s.first_period))) // (m.period_seconds * 1000000) - 1,
        0
    ) END AS periods_behind,
    coalesce(periods_behind >= m.stale_after, false) AS stale,
    m.checked_at
FROM segments AS s
JOIN monitors AS m ON m.monitor = s.monitor AND m.is_current AND m.retired_at IS NULL;

CREATE VIEW latest_decisions AS
SELECT d.*, f.last_curve, f.periods_behind, f.stale, f.checked_at
FROM decisions AS d
JOIN segments AS s ON s.monitor = d.monitor AND s.segment = d.segment AND s.last_window_end = d.window_end
JOIN freshness AS f ON f.monitor = d.monitor AND f.segment = d.segment;

COMMENT ON VIEW freshness IS 'How recent each segment''s readings are, also before its first window.';
COMMENT ON VIEW latest_decisions IS 'The latest row of `decisions` for each monitor and segment, with its freshness.';

-- A view outside the schema `main` cannot find its tables when the results are attached, so this is one statement.
CREATE VIEW health AS
WITH unjudged AS (
    FROM latest_decisions WHERE decision = 'not_evaluated'
), judged AS (
    SELECT monitor, segment, max(window_end) FILTER (decision <> 'not_evaluated') AS last, min(window_end) AS first
    FROM decisions SEMI JOIN unjudged USING (monitor, segment) GROUP BY ALL
), lacking AS (
    SELECT monitor, segment, regexp_replace(mode(reason ORDER BY period_start), '^[^:]*: ', '') AS cause
    FROM excluded_curves JOIN (FROM freshness WHERE stale) USING (monitor, segment)
    WHERE period_start > coalesce(last_curve, '-infinity') GROUP BY ALL
), weekly AS (
    SELECT monitor, 6 AS further_days FROM monitors WHERE is_current AND period_seconds = 604800
), sight AS (
    SELECT
    monitor,
        segment,
        s.first_period,
        CASE
            WHEN s.problem IS NOT NULL THEN 'lost'
            WHEN f.stale THEN 'stale'
            WHEN s.reference_problem IS NOT NULL THEN 'no_reference'
            WHEN u.decision IS NOT NULL THEN 'not_evaluated'
        END AS blindness,
        CASE blindness
            WHEN 'no_reference' THEN s.first_period
            WHEN 'not_evaluated' THEN coalesce(j.last, j.first)
            ELSE coalesce(s.last_curve, s.first_period)
        END AS blind_since,
        CASE blindness
            WHEN 'lost' THEN 'Its results stand still: ' || s.problem
            WHEN 'stale' THEN 'The readings are stale: there has been no usable curve '
                || coalesce('since ' || replace(
                    strftime(s.last_curve + to_days(coalesce(further_days, 0)), '%Y-%m-%d %H:%M'), ' 00:00', ''
                ), 'at all')
                || coalesce('. The cause: ' || cause, '')
            WHEN 'no_reference' THEN 'It has nothing to be compared with: ' || s.reference_problem
            WHEN 'not_evaluated' THEN 'Its latest window could not be judged: ' || u.reason
        END || '.' AS blind_reason,
        CASE blindness
            WHEN 'lost' THEN 'Restore its readings, or remove it with `flrwatch forget`.'
            WHEN 'stale' THEN CASE WHEN cause IS NULL THEN 'Check its sensors' ELSE 'Check that sensor' END
                || ' and the export. If it is gone for good, take it out of the source, and then `flrwatch forget` it.'
            WHEN 'no_reference' THEN 'Give it a reference of its own with `flrwatch adopt --segment`, '
                || 'or give the monitor `reference: {first: 365}` and wait for the readings.'
            WHEN 'not_evaluated' THEN CASE WHEN u.reason LIKE 'X has left%'
                THEN 'Check the sensor of that X. If its new range is to stay, `flrwatch adopt` a reference that covers it.'
                ELSE '`flrwatch check` says what it lacks; a longer `window` may do.'
            END
        END AS blind_action
    FROM segments AS s
    JOIN freshness AS f USING (monitor, segment)
    LEFT JOIN unjudged AS u USING (monitor, segment)
    LEFT JOIN judged AS j USING (monitor, segment)
    LEFT JOIN lacking USING (monitor, segment)
    LEFT JOIN weekly USING (monitor)
), spans AS (
    SELECT monitor, segment, min(opened) FILTER (resolved IS NULL) AS opened, max(resolved) AS resolved,
        bool_or(coalesce(kind NOT IN ('zero', 'stuck', 'spike'), true)) FILTER (resolved IS NULL) AS has_moved,
        max(kind) FILTER (resolved IS NULL AND kind IN ('zero', 'stuck', 'spike')) AS fault
    FROM incidents GROUP BY ALL
), returns AS (
    SELECT monitor, segment, kind, arg_max(a.clock, alert_id) AS clock
    FROM alerts AS a SEMI JOIN (FROM monitors WHERE is_current AND period_seconds IS NOT NULL) USING (monitor)
    WHERE kind IN ('watching', 'recovered') GROUP BY ALL
)
SELECT
    monitor,
    coalesce(s.segment, '') AS segment,
    CASE
        WHEN f.reason IS NOT NULL THEN 'failed'
        WHEN i.opened IS NOT NULL THEN 'incident'
        WHEN blindness IS NOT NULL THEN 'blind'
        ELSE 'ok'
    END AS state,
    CASE state
        WHEN 'failed' THEN f.since
        WHEN 'incident' THEN i.opened
        WHEN 'blind' THEN blind_since
        ELSE greatest(first_period, i.resolved, own.clock, whole.clock)
    END AS since,
    CASE state
        WHEN 'failed' THEN f.reason
        WHEN 'incident' THEN concat_ws(
            ' ',
            CASE WHEN has_moved THEN 'The relation has moved by more than the tolerance.' END,
            'Its readings have ' || CASE fault
                WHEN 'zero' THEN 'been zero.' WHEN 'stuck' THEN 'been stuck.' WHEN 'spike' THEN 'spiked.'
            END,
            blind_reason
        )
        WHEN 'blind' THEN blind_reason
        ELSE 'Its readings are being judged, and no incident is open.'
    END AS reason,
    CASE state
        WHEN 'failed' THEN 'Put that right; `flrwatch check` tries it. The next run catches up.'
        WHEN 'incident' THEN 'Find the cause, and note it with `flrwatch acknowledge`.'
            || CASE WHEN has_moved THEN ' If the change is to stay, make it the reference with `flrwatch adopt`.' ELSE '' END
        WHEN 'blind' THEN blind_action
    END AS action,
    blindness,
    blind_reason,
    blind_action
FROM sight AS s
FULL JOIN private.failures AS f USING (monitor)
LEFT JOIN spans AS i USING (monitor, segment)
LEFT JOIN (FROM returns WHERE kind = 'watching') AS own USING (monitor, segment)
LEFT JOIN (SELECT monitor, clock FROM returns WHERE kind = 'recovered') AS whole USING (monitor);

COMMENT ON VIEW health IS 'The state of each monitor and segment: since when, why, and what to do.';

-- A gap is harmless only if its mean tells the story: a change of pattern that nets out needs a look all the same.
CREATE VIEW worklist AS
WITH open AS (
    SELECT
        monitor,
        segment,
        incident_id,
        kind,
        coalesce(kind IN ('zero', 'stuck', 'spike'), false) AS on_readings,
        coalesce(i.gap_per_day, gap_total / n_periods * coalesce(86400 / period_seconds, 1)) AS rate,
        rate * price AS cost_per_day,
        incident_id IN (SELECT incident_id FROM acknowledgements WHERE incident_id IS NOT NULL) AS acknowledged,
        CASE worse WHEN 'above' THEN 1 WHEN 'below' THEN -1 END AS harm,
        coalesce(distance <> 'slope' AND -harm * gap >= 0.4 * estimate, false) AS harmless,
        harmless OR coalesce(harm * rate < 0, false) AS saves,
        event_id,
        coalesce(abs(rate), expected_total, estimate / tolerance) AS size
    FROM incidents AS i LEFT JOIN (FROM monitors WHERE is_current) USING (monitor)
    WHERE resolved IS NULL
)
SELECT
    row_number() OVER (PARTITION BY monitor ORDER BY saves, on_readings, size DESC, segment) AS rank,
    monitor, segment, incident_id, kind, rate AS gap_per_day, cost_per_day,
    coalesce(acknowledged, false) AS acknowledged, harmless, event_id
FROM open
ORDER BY monitor, rank;

COMMENT ON VIEW worklist IS 'The open incidents, in the order in which to see to them.';
