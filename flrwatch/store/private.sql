-- What the store holds besides the tables of flrwatch.schemas.tables. Every upgrade runs this file.

CREATE SCHEMA IF NOT EXISTS private;

CREATE TABLE IF NOT EXISTS private.format (version INTEGER NOT NULL);
ALTER TABLE private.format ADD COLUMN IF NOT EXISTS commit_id UUID;

-- A key for each batch whose rows the tables now hold, and the flaws that it counted, as JSON.
CREATE TABLE IF NOT EXISTS private.batches (monitor VARCHAR NOT NULL, key VARCHAR NOT NULL, quality VARCHAR NOT NULL);

-- How many periods before `reached` each segment's history had when its results were last written.
CREATE TABLE IF NOT EXISTS private.held (
    monitor VARCHAR NOT NULL, segment VARCHAR NOT NULL, reached TIMESTAMP, periods BIGINT NOT NULL
);

-- The holidays that each monitor's results rest on, in days since 1970.
CREATE TABLE IF NOT EXISTS private.holidays (monitor VARCHAR NOT NULL, first_day BIGINT, stop_day BIGINT, days BIGINT[]);

-- What the last alerts said is wrong; see pipeline.alerting.news.Concern.
CREATE TABLE IF NOT EXISTS private.announced (
    monitor VARCHAR NOT NULL, segment VARCHAR NOT NULL, topic VARCHAR NOT NULL
);
ALTER TABLE private.announced ADD COLUMN IF NOT EXISTS subject VARCHAR DEFAULT '';

-- Alerts still to be delivered. A destination is a digest of its setting, since a URL may be a secret.
CREATE TABLE IF NOT EXISTS private.outbox (alert_id BIGINT NOT NULL, destination VARCHAR NOT NULL);
-- Digests of the recipients that have had an alert for which others still wait.
ALTER TABLE private.outbox ADD COLUMN IF NOT EXISTS reached VARCHAR[];

-- The destinations that each monitor has had, and the last alert that was queued for each.
CREATE TABLE IF NOT EXISTS private.listeners (
    monitor VARCHAR NOT NULL,
    destination VARCHAR NOT NULL,
    known_as VARCHAR NOT NULL,
    file VARCHAR,
    heard BIGINT NOT NULL,
    present BOOLEAN NOT NULL
);

-- The monitors whose last run failed. `since` is in local time.
CREATE TABLE IF NOT EXISTS private.failures (
    monitor VARCHAR NOT NULL, file VARCHAR NOT NULL, since TIMESTAMP NOT NULL, reason VARCHAR NOT NULL
);
