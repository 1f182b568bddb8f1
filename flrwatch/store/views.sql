-- The views. Every upgrade makes them anew. DuckDB 1.0 must be able to run them, and it has no function `if`.

-- A monitor's clock runs on from its last run, so that segments turn stale when the runs stop, too.
CREATE VIEW freshness AS
SELECT monitor, segment, last_curve,
    CASE WHEN period_seconds IS NOT NULL THEN greatest(
        (epoch_us(clock) + epoch_us(now()) - epoch_us(checked_at) - epoch_us(coalesce(last_curve, first_period)))
            // (period_seconds * 1000000) - 1,
        0
    ) END AS periods_behind,
    coalesce(periods_behind >= stale_after, false) AS stale,
    checked_at
FROM segments JOIN monitors USING (monitor) WHERE is_current AND retired_at IS NULL;

COMMENT ON VIEW freshness IS 'How recent each segment''s readings are, also before its first window.';
COMMENT ON COLUMN freshness.last_curve IS 'The last period with a usable curve.';
COMMENT ON COLUMN freshness.periods_behind IS 'Whole periods since then; NULL for numbered curves.';
COMMENT ON COLUMN freshness.stale IS 'Whether `periods_behind` has reached the monitor''s `stale_after`.';
COMMENT ON COLUMN freshness.checked_at IS 'When a run last read the source, in UTC.';

CREATE VIEW latest_decisions AS
SELECT d.*, f.last_curve, f.periods_behind, f.stale, f.checked_at
FROM decisions AS d JOIN segments USING (monitor, segment) JOIN freshness AS f USING (monitor, segment)
WHERE window_end = last_window_end;

COMMENT ON VIEW latest_decisions IS 'The latest row of `decisions` for each segment, with its `freshness`.';

-- A view outside the schema `main` cannot find its tables when the results are attached, so this is one statement.
CREATE VIEW health AS
WITH unjudged AS (
    SELECT monitor, segment, window_end AS last_window_end, reason FROM decisions WHERE decision = 'not_evaluated'
), latest AS (
    SELECT monitor, segment, first_period, f.last_curve, problem, reference_problem, reason,
        CASE
            WHEN problem IS NOT NULL THEN 'lost'
            WHEN stale THEN 'stale'
            WHEN reference_problem IS NOT NULL THEN 'no_reference'
            WHEN reason IS NOT NULL THEN 'not_evaluated'
        END AS blindness
    FROM segments JOIN freshness AS f USING (monitor, segment)
    LEFT JOIN unjudged USING (monitor, segment, last_window_end)
), judged AS (
    SELECT monitor, segment, coalesce(max(window_end) FILTER (decision <> 'not_evaluated'), min(window_end)) AS last_judged
    FROM decisions SEMI JOIN unjudged USING (monitor, segment) GROUP BY ALL
), lacking AS (
    SELECT monitor, segment, regexp_replace(mode(reason ORDER BY period_start), '^[^:]*: ', '') AS cause
    FROM excluded_curves JOIN segments USING (monitor, segment)
    WHERE period_start > coalesce(last_curve, '-infinity') GROUP BY ALL
), sight AS (
    SELECT monitor, segment, first_period, period_seconds, blindness,
        CASE blindness
            WHEN 'no_reference' THEN first_period
            WHEN 'not_evaluated' THEN last_judged
            ELSE coalesce(last_curve, first_period)
        END AS blind_since,
        CASE blindness
            WHEN 'lost' THEN 'Its results stand still: ' || problem
            WHEN 'stale' THEN 'The readings are stale: there has been no usable curve '
                || coalesce('since ' || replace(strftime(
                    last_curve + to_days(CASE period_seconds WHEN 604800 THEN 6 ELSE 0 END), '%Y-%m-%d %H:%M'
                ), ' 00:00', ''), 'at all')
                || coalesce('. The cause: ' || cause, '')
            WHEN 'no_reference' THEN 'It has nothing to be compared with: ' || reference_problem
            WHEN 'not_evaluated' THEN 'Its latest window could not be judged: ' || reason
        END || '.' AS blind_reason,
        CASE blindness
            WHEN 'lost' THEN 'Restore its readings, or remove it with `flrwatch forget`.'
            WHEN 'stale' THEN CASE WHEN cause IS NULL THEN 'Check its sensors' ELSE 'Check that sensor' END
                || ' and the export. If it is gone for good, take it out of the source, and then `flrwatch forget` it.'
            WHEN 'no_reference' THEN 'Give it a reference of its own with `flrwatch adopt --segment`, '
                || 'or give the monitor `reference: {first: 365}` and wait for the readings.'
            WHEN 'not_evaluated' THEN CASE WHEN reason LIKE 'X has left%'
                THEN 'Check the sensor of that X. If its new range is to stay, `flrwatch adopt` a reference that covers it.'
                ELSE '`flrwatch check` says what it lacks; a longer `window` may do.'
            END
        END AS blind_action
    FROM latest JOIN (SELECT monitor, period_seconds FROM monitors WHERE is_current) USING (monitor)
    LEFT JOIN judged USING (monitor, segment) LEFT JOIN lacking USING (monitor, segment)
), spans AS (
    SELECT monitor, segment, min(opened) FILTER (resolved IS NULL) AS opened, max(resolved) AS resolved,
        bool_or(coalesce(kind NOT IN ('zero', 'stuck', 'spike'), true)) FILTER (resolved IS NULL) AS has_moved,
        max(kind) FILTER (resolved IS NULL AND kind IN ('zero', 'stuck', 'spike')) AS fault
    FROM incidents GROUP BY ALL
), returns AS (
    SELECT monitor, segment, kind, arg_max(clock, alert_id) AS clock
    FROM alerts WHERE kind IN ('watching', 'recovered') GROUP BY ALL
)
SELECT monitor, coalesce(s.segment, '') AS segment,
    CASE
        WHEN f.reason IS NOT NULL THEN 'failed'
        WHEN opened IS NOT NULL THEN 'incident'
        WHEN blindness IS NOT NULL THEN 'blind'
        ELSE 'ok'
    END AS state,
    coalesce(f.since, opened, CASE
        WHEN blindness IS NOT NULL THEN blind_since
        WHEN period_seconds IS NULL THEN greatest(first_period, resolved)
        ELSE greatest(first_period, resolved, own.clock, whole.clock)
    END) AS since,
    coalesce(f.reason, nullif(concat_ws(
        ' ',
        CASE WHEN has_moved THEN 'The relation has moved by more than the tolerance.' END,
        'Its readings have ' || CASE fault WHEN 'spike' THEN 'spiked' ELSE 'been ' || fault END || '.',
        blind_reason
    ), ''), 'Its readings are being judged, and no incident is open.') AS reason,
    CASE state
        WHEN 'failed' THEN 'Put that right; `flrwatch check` tries it. The next run catches up.'
        WHEN 'incident' THEN 'Find the cause, and note it with `flrwatch acknowledge`.'
            || CASE WHEN has_moved THEN ' If the change is to stay, make it the reference with `flrwatch adopt`.' ELSE '' END
        ELSE blind_action
    END AS action,
    blindness, blind_reason, blind_action
FROM sight AS s
FULL JOIN private.failures AS f USING (monitor)
LEFT JOIN spans USING (monitor, segment)
LEFT JOIN (FROM returns WHERE kind = 'watching') AS own USING (monitor, segment)
LEFT JOIN (SELECT monitor, clock FROM returns WHERE kind = 'recovered') AS whole USING (monitor);

COMMENT ON VIEW health IS 'One row per segment: its state now. A monitor that failed before it had any has the segment ''''.';
COMMENT ON COLUMN health.state IS 'The first that applies of `failed`, `incident`, `blind` and `ok`.';
COMMENT ON COLUMN health.since IS 'When that state began, in local time; if blind, the last period judged.';
COMMENT ON COLUMN health.reason IS 'Why.';
COMMENT ON COLUMN health.action IS 'What to do.';
COMMENT ON COLUMN health.blindness IS 'Why it cannot be judged, in any state: `stale`, `no_reference`, `not_evaluated` or `lost`.';
COMMENT ON COLUMN health.blind_reason IS 'That in words.';
COMMENT ON COLUMN health.blind_action IS 'What to do about that.';

-- A gap is harmless only if its mean tells the story: a change of pattern that nets out needs a look all the same.
-- Silence is measured against the fleet's latest curve, so that the order stands when the whole export is late.
CREATE VIEW worklist AS
WITH open AS (
    SELECT monitor, segment, incident_id, kind, event_id, price,
        coalesce(kind IN ('zero', 'stuck', 'spike'), false) AS on_readings,
        coalesce(gap_per_day, gap_total / n_periods * coalesce(86400 / period_seconds, 1)) AS rate,
        CASE worse WHEN 'above' THEN 1 WHEN 'below' THEN -1 END AS harm,
        coalesce(distance <> 'slope' AND -harm * gap >= 0.4 * estimate, false) AS harmless,
        harmless OR coalesce(harm * rate < 0, false) AS saves,
        coalesce(epoch(newest - last_curve) >= stale_after * period_seconds, false) AS silent,
        coalesce(abs(rate), expected_total, estimate / tolerance) AS size
    FROM incidents LEFT JOIN (FROM monitors WHERE is_current) USING (monitor)
    LEFT JOIN (SELECT *, max(last_curve) OVER (PARTITION BY monitor) AS newest FROM segments) USING (monitor, segment)
    WHERE resolved IS NULL
)
SELECT row_number() OVER (PARTITION BY monitor ORDER BY saves, on_readings, silent, size DESC, segment) AS rank,
    monitor, segment, incident_id, kind, rate AS gap_per_day, rate * price AS cost_per_day,
    coalesce(incident_id IN (SELECT incident_id FROM acknowledgements), false) AS acknowledged, harmless, event_id, silent
FROM open ORDER BY monitor, rank;

COMMENT ON VIEW worklist IS 'One row per open incident: harmful gaps by their rate, then faults of the readings, then the rest.';
COMMENT ON COLUMN worklist.rank IS 'Counts from 1 within a monitor.';
COMMENT ON COLUMN worklist.cost_per_day IS '`gap_per_day` times the monitor''s `price`.';
COMMENT ON COLUMN worklist.acknowledged IS 'Whether it has a row in `acknowledgements`.';
COMMENT ON COLUMN worklist.harmless IS 'Whether its gap is in the direction that `worse` does not name.';
COMMENT ON COLUMN worklist.silent IS 'Whether its readings stopped `stale_after` periods or more before the fleet''s latest. Its rate is then old, so it comes last in its group.';
