-- The parts of each different stamp in a column. Where a date is three numbers with no long year in front,
-- it is `undecided`, and is given as it would read in each order.
WITH tidied AS (
    SELECT text, regexp_replace(regexp_replace(
        regexp_replace(lower(trim(text)), '[\pZ\t]+', ' ', 'g'),
        '^(\d\d\d\d)(\d\d)(\d\d)[t _](\d\d):?(\d\d):?(\d\d)?', '\1-\2-\3 \4:\5:\6'), ':($|[-+z])', '\1') AS tidy
    FROM (SELECT DISTINCT {column} AS text FROM {table} WHERE NOT {blank})
), split AS (
    SELECT text, unnest(regexp_extract(
        if({clocks} AND regexp_full_match(tidy, '{clock}'), '1970-01-01 ' || tidy, tidy),
        '{stamp}', ['a', 'b', 'c', 'h', 'm', 's', 'half', 'z']
    ))
    FROM tidied
), numbered AS (
    SELECT
        *,
        ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'] AS months,
        list_position(months, a[:3]) AS month_a,
        list_position(months, b[:3]) AS month_b,
        TRY_CAST(a AS INT) AS na,
        TRY_CAST(b AS INT) AS nb,
        TRY_CAST(c AS INT) AS nc,
        CASE WHEN len(a) = 2 THEN na + if(na < 70, 2000, 1900) END AS year_a,
        CASE len(c) WHEN 4 THEN nc WHEN 2 THEN nc + if(nc < 70, 2000, 1900) END AS year_c,
        TRY_CAST(h AS INT) AS hours,
        CASE half WHEN '' THEN hours ELSE hours % 12 + if(half = 'p', 12, 0) END AS hour,
        coalesce(TRY_CAST(m AS INT), 0) AS minute,
        coalesce(TRY_CAST(replace(s, ',', '.') AS DOUBLE), 0) AS second,
        regexp_extract(z, '([-+])(\d\d??):?(\d\d)?$', ['sign', 'h', 'm']) AS ahead
    FROM split
)
SELECT
    text,
    len(a) <= 2 AND nb IS NOT NULL AS undecided,
    try(CASE
        WHEN len(a) = 4 AND na IS NOT NULL THEN make_date(na, coalesce(month_b, nb), nc)
        WHEN month_a IS NOT NULL THEN make_date(year_c, month_a, nb)
        ELSE make_date(year_c, month_b, na)
    END) AS fixed,
    try(make_date(year_c, nb, na)) AS dmy,
    try(make_date(year_c, na, nb)) AS mdy,
    try(make_date(year_a, nb, nc)) AS ymd,
    CASE
        WHEN h = '' AND a <> '' AND NOT {clocks} THEN 0
        WHEN hour <= 24 AND minute < 60 AND second < 61 THEN ((hour * 3600 + minute * 60 + second) * 1e6)::BIGINT
    END AS clock,
    CASE
        WHEN ahead.sign <> '' THEN if(ahead.sign = '-', -1, 1)
            * (60 * TRY_CAST(ahead.h AS INT) + coalesce(TRY_CAST(ahead.m AS INT), 0))
        WHEN z <> '' THEN 0
    END AS zone
FROM numbered
