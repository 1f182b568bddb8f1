-- What the store holds besides the tables of flrwatch.schemas.tables.

CREATE SCHEMA private;

CREATE TABLE private.format (version INTEGER NOT NULL);

-- The cache key of each batch whose rows the tables now hold.
CREATE TABLE private.written (monitor VARCHAR NOT NULL, key VARCHAR NOT NULL);

-- What the last alerts said is wrong: an 'incident', or a 'stale' segment.
CREATE TABLE private.announced (monitor VARCHAR NOT NULL, segment VARCHAR NOT NULL, topic VARCHAR NOT NULL);

-- Alerts still to be delivered. A destination is a digest of its setting, since a URL may be a secret.
CREATE TABLE private.outbox (alert_id BIGINT NOT NULL, destination VARCHAR NOT NULL);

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
JOIN monitors AS m ON m.monitor = s.monitor AND m.is_current;

CREATE VIEW latest_decisions AS
SELECT d.*, f.last_curve, f.periods_behind, f.stale, f.checked_at
FROM decisions AS d
JOIN segments AS s ON s.monitor = d.monitor AND s.segment = d.segment AND s.last_window_end = d.window_end
JOIN freshness AS f ON f.monitor = d.monitor AND f.segment = d.segment;

COMMENT ON VIEW freshness IS 'How recent each segment''s readings are, also before its first window.';
COMMENT ON VIEW latest_decisions IS 'The latest row of `decisions` for each monitor and segment, with its freshness.';
