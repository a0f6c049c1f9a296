-- Version 1 of the schema (docs/schema.md). A released version never changes: add a migration.
-- Times are microseconds since 1970. Every key is the same on every machine, except `number`.

CREATE TABLE campaigns (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    target TEXT NOT NULL,
    seed TEXT NOT NULL,
    versions TEXT NOT NULL,
    device TEXT NOT NULL,
    options JSON TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER
);

CREATE TABLE samples (
    campaign TEXT NOT NULL,
    seconds REAL NOT NULL,
    time INTEGER NOT NULL,
    figures JSON TEXT NOT NULL,
    PRIMARY KEY (campaign, seconds)
);

-- The long columns come last, so that reading the others touches no overflow page.
CREATE TABLE repros (
    id TEXT NOT NULL,
    grouping TEXT NOT NULL,
    finding TEXT NOT NULL,
    campaign TEXT NOT NULL,
    time INTEGER NOT NULL,
    target TEXT NOT NULL,
    verdict TEXT NOT NULL,
    symptom TEXT NOT NULL,
    cause TEXT NOT NULL,
    pattern TEXT NOT NULL,
    title TEXT NOT NULL,
    ops JSON TEXT NOT NULL,
    op_count INTEGER NOT NULL,
    dtypes JSON TEXT NOT NULL,
    elements INTEGER NOT NULL,
    ordinary BOOLEAN NOT NULL,
    from_band BOOLEAN NOT NULL,
    runs INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    origin TEXT NOT NULL,
    amplifier TEXT NOT NULL,
    mechanism TEXT NOT NULL,
    nearer TEXT NOT NULL,
    seed TEXT NOT NULL,
    versions TEXT NOT NULL,
    device TEXT NOT NULL,
    "trigger" JSON TEXT NOT NULL,
    summary TEXT NOT NULL,
    message TEXT NOT NULL,
    worst JSON TEXT NOT NULL,
    graph TEXT NOT NULL,
    results JSON TEXT NOT NULL,
    original TEXT NOT NULL,
    kernel TEXT NOT NULL,
    PRIMARY KEY (id, grouping)
);
CREATE INDEX repros_best_first
    ON repros (finding, failures < runs, symptom = 'zero-sign', ordinary DESC, op_count, elements, id);

CREATE TABLE hits (
    finding TEXT NOT NULL,
    campaign TEXT NOT NULL,
    count INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    PRIMARY KEY (finding, campaign)
) WITHOUT ROWID;

CREATE TABLE history (
    finding TEXT NOT NULL,
    time INTEGER NOT NULL,
    id TEXT NOT NULL,
    command TEXT NOT NULL,
    status TEXT NOT NULL,
    note TEXT NOT NULL,
    link TEXT NOT NULL,
    duplicate_of TEXT NOT NULL,
    PRIMARY KEY (finding, time, id)
);

CREATE TABLE rechecks (
    finding TEXT NOT NULL,
    target TEXT NOT NULL,
    versions TEXT NOT NULL,
    time INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    verdict TEXT NOT NULL,
    symptom TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (finding, target, versions)
);

CREATE TABLE graphs (
    shelf TEXT NOT NULL,
    target TEXT NOT NULL,
    hash TEXT NOT NULL,
    time INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (shelf, target, hash)
);
CREATE INDEX graphs_by_age ON graphs (shelf, target, time, hash);

-- Derived from repros, hits and history by refresh.sql, so that a page of `list` reads one index.
CREATE TABLE findings (
    id TEXT PRIMARY KEY,
    rank INTEGER NOT NULL,
    status TEXT NOT NULL,
    reopened BOOLEAN NOT NULL,
    note TEXT NOT NULL,
    link TEXT NOT NULL,
    duplicate_of TEXT NOT NULL,
    hits INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    repros INTEGER NOT NULL,
    repro TEXT NOT NULL,
    target TEXT NOT NULL,
    verdict TEXT NOT NULL,
    symptom TEXT NOT NULL,
    cause TEXT NOT NULL,
    pattern TEXT NOT NULL,
    title TEXT NOT NULL,
    ops JSON TEXT NOT NULL,
    dtypes JSON TEXT NOT NULL,
    elements INTEGER NOT NULL,
    ordinary BOOLEAN NOT NULL,
    versions TEXT NOT NULL
);
CREATE INDEX findings_by_rank ON findings (rank, hits DESC, id);
CREATE INDEX findings_by_duplicate ON findings (duplicate_of);
