-- From format 2, in which a note found its incident by its dates.

UPDATE incidents SET incident_id = left(md5(concat_ws('/', monitor, segment, opened, version)), 12);

-- A correction could move an incident's start, so a note goes to whichever was open at its time.
UPDATE acknowledgements AS a SET incident_id = (
    SELECT arg_max(i.incident_id, (i.opened = a.opened, i.resolved IS NULL, i.version, i.opened))
    FROM incidents AS i
    WHERE i.monitor = a.monitor AND i.segment = a.segment AND i.opened <= greatest(a.opened, a.window_end)
        AND (i.opened = a.opened OR coalesce(i.resolved, 'infinity') > a.opened)
);

-- An incident that has gone since it was announced still needs an identity, for the alert that ends it.
UPDATE private.announced AS a SET subject = coalesce(
    (SELECT arg_max(incident_id, (resolved IS NULL, opened)) FROM incidents WHERE monitor = a.monitor AND segment = a.segment),
    left(md5(concat_ws('/', monitor, segment)), 12)
) WHERE topic = 'incident';

UPDATE alerts SET incident_id = subject FROM (
    SELECT subject, max(alert_id) AS latest FROM alerts JOIN private.announced USING (monitor, segment)
    WHERE kind = 'opened' AND topic = 'incident' GROUP BY subject
) WHERE alert_id = latest;

DROP TABLE IF EXISTS private.written;
DROP TABLE IF EXISTS private.tallies;

INSERT INTO private.held
SELECT monitor, segment, IF(problem IS NULL, reached, last_curve + to_seconds(period_seconds)), periods_held
FROM segments JOIN (SELECT monitor, reached, period_seconds FROM monitors WHERE is_current) USING (monitor)
WHERE periods_held IS NOT NULL;

-- The map of the gap has another scale now. The next run draws it again.
UPDATE sketches SET gap_map = ''::BLOB;
