-- The parts of each different stamp in a column. Where a date is three numbers with no long year in front,
-- it is `undecided`, and is given as it would read in each order.
WITH spaced AS (
    -- Of a remark in brackets, only (UTC) says anything that the time zone does not.
    SELECT text, trim(regexp_replace(regexp_replace(regexp_replace(
        lower(text), '[\pZ\t]+', ' ', 'g'), '\((utc|gmt)\)', '\1', 'g'), ' ?\([a-z/]+\)', '', 'g')) AS whole
    FROM ({cells})
), started AS (
    SELECT *, regexp_replace(whole, '{span}', '\1\2\3') AS start FROM spaced
), tidied AS (
    SELECT text, start <> whole AS span, regexp_replace(regexp_replace(
        start || if(start <> whole AND whole LIKE '%utc' AND start NOT LIKE '%utc', 'z', ''),
        '^(\d\d\d\d)(\d\d)(\d\d)[t _:](\d\d):?(\d\d):?(\d\d)?', '\1-\2-\3 \4:\5:\6'), ':($|[-+z])', '\1') AS tidy
    FROM started
), split AS (
    SELECT text, span, unnest(regexp_extract(
        if({clocks} AND regexp_full_match(tidy, '{clock}'), '1970-01-01 ' || tidy, tidy),
        '{stamp}', ['a', 'b', 'c', 'h', 'm', 's', 'half', 'z']
    ))
    FROM tidied
)
SELECT
    text,
    span,
    regexp_replace(concat_ws(' ', a, b, c), '([a-z][a-z][a-z])[a-z]*', '\1', 'g') AS day,
    len(a) <= 2 AND b < 'a' AS undecided,
    try_strptime(day, ['%b %d %y', '%b %d %Y', '%d %b %y', '%d %b %Y', '%Y %m %d', '%Y %b %d'])::DATE AS fixed,
    if(len(c) > 1, try_strptime(day, ['%d %m %y', '%d %m %Y']), NULL)::DATE AS dmy,
    if(len(c) > 1, try_strptime(day, ['%m %d %y', '%m %d %Y']), NULL)::DATE AS mdy,
    if(len(a) > 1, try_strptime(day, '%y %m %d'), NULL)::DATE AS ymd,
    if(half = '', TRY_CAST(h AS INT), TRY_CAST(h AS INT) % 12 + if(half = 'p', 12, 0)) AS hour,
    CASE
        WHEN h = '' AND a <> '' AND NOT {clocks} THEN 0
        WHEN hour <= 24 AND m < '60' AND s < '61'
            THEN ((hour * 3600 + ('0' || m)::INT * 60 + ('0' || replace(s, ',', '.'))::DOUBLE) * 1e6)::BIGINT
    END AS clock,
    if(z = '', NULL, if(ahead.sign = '-', -1, 1) * (60 * ('0' || ahead.h)::INT + ('0' || ahead.m)::INT)) AS zone
FROM (SELECT *, regexp_extract(z, '([-+])(\d\d??):?(\d\d)?$', ['sign', 'h', 'm']) AS ahead FROM split)
