-- What the store holds besides the tables of flrwatch.schemas.tables. Every upgrade runs this file.

CREATE SCHEMA IF NOT EXISTS private;

CREATE TABLE IF NOT EXISTS private.format (version INTEGER NOT NULL);

-- A key for each batch whose rows the tables now hold.
CREATE TABLE IF NOT EXISTS private.written (monitor VARCHAR NOT NULL, key VARCHAR NOT NULL);

-- What the last alerts said is wrong; see pipeline.alerting.news.Concern.
CREATE TABLE IF NOT EXISTS private.announced (
    monitor VARCHAR NOT NULL, segment VARCHAR NOT NULL, topic VARCHAR NOT NULL
);
ALTER TABLE private.announced ADD COLUMN IF NOT EXISTS subject VARCHAR DEFAULT '';

-- Alerts still to be delivered. A destination is a digest of its setting, since a URL may be a secret.
CREATE TABLE IF NOT EXISTS private.outbox (alert_id BIGINT NOT NULL, destination VARCHAR NOT NULL);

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

-- The sum of the hashes of a segment's rows in a table that grows with time, and the time of the last of them.
CREATE TABLE IF NOT EXISTS private.tallies (
    monitor VARCHAR NOT NULL, segment VARCHAR NOT NULL, name VARCHAR NOT NULL, through BIGINT NOT NULL, tally UBIGINT NOT NULL
);
