-- Derives the row of :finding from the tables that merge joins. It depends on their contents
-- alone, never on the order in which they were written.
WITH RECURSIVE
best AS (
    SELECT id, time, target, verdict, symptom, cause, pattern, title, ops, dtypes, elements,
        ordinary, versions
    FROM repros WHERE finding = :finding
    ORDER BY failures < runs, symptom = 'zero-sign', ordinary DESC, op_count, elements, id LIMIT 1
),
seen AS (
    SELECT sum(count) AS hits, min(first_seen) AS first_seen, max(last_seen) AS last_seen
    FROM hits WHERE finding = :finding
),
latest AS (
    SELECT status, duplicate_of, time FROM history WHERE finding = :finding AND status <> ''
    ORDER BY time DESC, id DESC LIMIT 1
),
originals(id) AS (
    SELECT duplicate_of FROM latest WHERE duplicate_of <> ''
    UNION
    SELECT (SELECT nullif(duplicate_of, '') FROM history WHERE finding = originals.id
        AND status <> '' ORDER BY time DESC, history.id DESC LIMIT 1)
    FROM originals WHERE id IS NOT NULL
),
-- Merged marks can form a cycle of duplicates. Its finding with the least id stays open.
mark AS (
    SELECT * FROM latest WHERE :finding IS NOT (SELECT min(id) FROM originals)
),
state AS (
    SELECT seen.*, coalesce(mark.duplicate_of, '') AS duplicate_of,
        coalesce(mark.status = 'fixed' AND seen.last_seen > mark.time, 0) AS reopened,
        CASE WHEN mark.status IS NULL OR mark.status = 'fixed' AND seen.last_seen > mark.time
            THEN 'new' ELSE mark.status END AS status
    FROM seen LEFT JOIN mark
)
INSERT INTO findings
SELECT :finding,
    1000 * CASE status WHEN 'new' THEN 0 WHEN 'confirmed' THEN 0 WHEN 'reported' THEN 1
        WHEN 'expected' THEN 2 WHEN 'duplicate' THEN 3 ELSE 4 END
    + 100 * CASE verdict WHEN 'miscompile' THEN 0 WHEN 'crash' THEN 1 WHEN 'eager-fault' THEN 2
        WHEN 'unstable' THEN 3 ELSE 4 END
    + 10 * (symptom IN ('stride', 'zero-sign'))
    + (NOT ordinary),
    status, reopened,
    coalesce((SELECT note FROM history WHERE finding = :finding AND note <> ''
        AND command = 'triage' ORDER BY time DESC, id DESC LIMIT 1), ''),
    coalesce((SELECT link FROM history WHERE finding = :finding AND link <> ''
        ORDER BY time DESC, id DESC LIMIT 1), ''),
    duplicate_of,
    coalesce(hits, 1), coalesce(first_seen, best.time), coalesce(last_seen, best.time),
    (SELECT count(*) FROM repros WHERE finding = :finding),
    best.id, target, verdict, symptom, cause, pattern, title, ops, dtypes, elements, ordinary,
    versions
FROM best, state
