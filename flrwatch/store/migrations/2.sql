-- From format 1, which kept no readings.

UPDATE segments SET periods_held = usable_curves, anchor = CASE WHEN last_window_end IS NOT NULL THEN first_period END;

UPDATE monitors SET reached = latest + to_seconds(period_seconds)
FROM (SELECT monitor AS name, greatest(max(last_window_end), max(last_curve)) AS latest FROM segments GROUP BY ALL)
WHERE is_current AND monitor = name;

UPDATE incidents SET ended_by = 'recovery' WHERE resolved IS NOT NULL;

UPDATE private.announced SET topic = 'blind' WHERE topic = 'stale';

UPDATE alerts SET state = CASE kind WHEN 'opened' THEN 'incident' WHEN 'resolved' THEN 'ok' ELSE 'blind' END;

-- The destination '*' stands for those that a monitor turns out to have.
INSERT INTO private.listeners
SELECT monitor, destination, monitor, NULL, (SELECT coalesce(max(alert_id), 0) FROM alerts), destination <> '*'
FROM (
    SELECT monitor, destination FROM private.outbox JOIN alerts USING (alert_id)
    UNION SELECT monitor, '*' FROM monitors
);
