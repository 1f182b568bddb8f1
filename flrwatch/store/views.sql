-- The views. Every upgrade makes them anew.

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
