SELECT monitor, segment, opened, change_date, d.decision, d.estimate, d.tolerance
FROM incidents JOIN latest_decisions AS d USING (monitor, segment)
WHERE resolved IS NULL
ORDER BY d.estimate / d.tolerance DESC;

SELECT segment, window_end,
       CASE WHEN lower > 2 * tolerance THEN 'deviation'
            WHEN upper < 2 * tolerance THEN 'equivalent'
            ELSE 'inconclusive' END AS at_twice_the_tolerance
FROM decisions
WHERE decision <> 'not_evaluated'
ORDER BY window_end DESC, segment;

SELECT monitor, segment, stale, last_curve, periods_behind, checked_at
FROM freshness
ORDER BY periods_behind DESC;

SELECT segment, period_start::DATE AS day, reason
FROM excluded_curves
ORDER BY day DESC;

SET VARIABLE known_at = now() AT TIME ZONE 'UTC';  -- or TIMESTAMP '2026-03-01 12:00'
WITH done AS (SELECT run_id FROM runs WHERE finished_at <= getvariable('known_at'))
SELECT monitor, segment, window_end, decision, estimate
FROM (FROM decisions UNION ALL BY NAME FROM superseded_decisions)
WHERE run_id IN (FROM done) AND (superseded_by IS NULL OR superseded_by NOT IN (FROM done))
QUALIFY window_end = max(window_end) OVER (PARTITION BY monitor, segment);

SELECT segment, window_end, level_share, list_position(share_by_y, list_max(share_by_y)) - 1 AS hour
FROM explanations
ORDER BY window_end DESC;

ATTACH 'readings.duckdb' AS source (READ_ONLY);
SELECT i.segment, r.ts >= i.change_date AS after_the_change, avg(r.load) AS mean_load
FROM incidents AS i JOIN source.readings AS r ON r.site = i.segment
GROUP BY ALL;
