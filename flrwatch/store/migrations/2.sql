-- From format 1, which kept no readings.

UPDATE segments SET periods_held = usable_curves, anchor = CASE WHEN last_window_end IS NOT NULL THEN first_period END;

UPDATE monitors SET reached = latest + to_seconds(period_seconds)
FROM (SELECT monitor AS name, greatest(max(last_window_end), max(last_curve)) AS latest FROM segments GROUP BY ALL)
WHERE is_current AND monitor = name;

DELETE FROM private.written;
