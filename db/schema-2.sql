-- From version 1 to 2: whether a repro holds the names and values of a user's own graph.

ALTER TABLE repros ADD COLUMN private BOOLEAN NOT NULL DEFAULT 0;

-- Only a campaign gave its repros a seed. Version 1 does not say which campaigns had --from, so a
-- name that starts with two letters, as the generator's never do, is taken to be a user's.
UPDATE repros SET private = 1 WHERE seed = '' OR
    replace(replace(replace(graph || '#' || original,
        char(10) || 'set ', ''), char(10) || 'before ', ''), char(10) || 'return ', '')
    GLOB '*' || char(10) || '[A-Za-z_][A-Za-z_]*';
