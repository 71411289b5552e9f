-- Times are milliseconds since 1970.

CREATE TABLE runs (
    id      TEXT PRIMARY KEY,
    created INTEGER NOT NULL,
    -- Repeats the journal's last word, so that listing runs need not read it.
    status  TEXT NOT NULL,
    goal    TEXT NOT NULL,
    -- Raised by each new holder, which shuts out the one before.
    lease   INTEGER NOT NULL,
    -- These three repeat the spec, for the same reason.
    workspace TEXT NOT NULL,
    principal TEXT NOT NULL,
    workflow  TEXT NOT NULL,
    -- Whether its rows in `costs`, and these two sums, cover its whole journal.
    costed INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    usd    REAL NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX uncosted_runs ON runs (id) WHERE costed = 0;
CREATE INDEX runs_by_cost ON runs (status, usd, tokens);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_principal ON runs (principal);

-- Apart from the runs, so that scanning those stays cheap.
CREATE TABLE specs (
    run  TEXT PRIMARY KEY REFERENCES runs,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    seq    INTEGER PRIMARY KEY AUTOINCREMENT,
    run    TEXT NOT NULL REFERENCES runs,
    stream TEXT NOT NULL,
    at     INTEGER NOT NULL,
    kind   TEXT NOT NULL,
    body   TEXT NOT NULL,
    -- A hash of this row and of the link before it in its run.
    link   INTEGER NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run);
CREATE INDEX events_by_stream ON events (run, stream);

-- Calls outside any run that changed nothing.
CREATE TABLE calls (
    at   INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE skills (
    name   TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    origin TEXT NOT NULL
) STRICT;
CREATE INDEX skills_by_folded_name ON skills (lower(name));

-- For each MCP server, the blob that holds the tools that it was accepted with.
CREATE TABLE pinned_tools (
    server TEXT PRIMARY KEY,
    tools  TEXT NOT NULL
) STRICT;

-- What reading a component found. It can be worked out again from the blob.
CREATE TABLE descriptions (
    digest TEXT PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

-- Outlives its skill, for the runs that pinned that version.
CREATE TABLE grants (
    skill   TEXT NOT NULL,
    version TEXT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (skill, version)
) STRICT;

CREATE TABLE trusted (
    path   TEXT PRIMARY KEY,
    digest TEXT NOT NULL
) STRICT;

-- What all runs have spent or reserved on each day.
CREATE TABLE spending (
    day  TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE shelves (
    id        INTEGER PRIMARY KEY,
    project   TEXT NOT NULL,
    principal TEXT NOT NULL,
    agent     TEXT NOT NULL,
    kind      TEXT NOT NULL,
    UNIQUE (project, principal, agent, kind)
) STRICT;

-- Ids only grow, so the last one marks a snapshot.
CREATE TABLE memories (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    shelf   INTEGER NOT NULL REFERENCES shelves,
    source  TEXT NOT NULL,
    line    INTEGER,
    at      INTEGER NOT NULL,
    text    TEXT NOT NULL,
    details TEXT,
    held    INTEGER NOT NULL,
    run     TEXT,
    -- When a newer version took its place.
    retired INTEGER
) STRICT;
CREATE INDEX memories_by_shelf ON memories (shelf);
CREATE INDEX memories_by_source ON memories (shelf, source);
CREATE INDEX held_memories ON memories (shelf) WHERE held = 1;
CREATE INDEX retired_memories ON memories (retired) WHERE retired IS NOT NULL;

CREATE TABLE sources (
    shelf   INTEGER NOT NULL REFERENCES shelves,
    path    TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (shelf, path)
) STRICT, WITHOUT ROWID;

-- The key of these three is shelf << 40 | id.
CREATE VIRTUAL TABLE memory_words USING fts5 (
    words, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TABLE vectors (
    key    INTEGER NOT NULL,
    model  TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (key, model)
) STRICT;
CREATE TABLE sketches (
    key   INTEGER NOT NULL,
    model TEXT NOT NULL,
    bits  BLOB NOT NULL,
    PRIMARY KEY (key, model)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER forget AFTER DELETE ON memories BEGIN
    DELETE FROM memory_words WHERE rowid = old.shelf << 40 | old.id;
    DELETE FROM vectors WHERE key = old.shelf << 40 | old.id;
    DELETE FROM sketches WHERE key = old.shelf << 40 | old.id;
END;

CREATE TABLE learned_rules (
    name     TEXT PRIMARY KEY,
    project  TEXT NOT NULL,
    body     TEXT NOT NULL,
    runs     INTEGER NOT NULL,
    needed   INTEGER NOT NULL,
    enforced INTEGER NOT NULL
) STRICT;

-- A fold over each run's journal, and all that is left of it once it is reduced.
CREATE TABLE costs (
    run  TEXT NOT NULL REFERENCES runs,
    task TEXT NOT NULL,
    day TEXT NOT NULL,
    principal TEXT NOT NULL,
    phase TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    skill TEXT NOT NULL,
    requests INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    usd REAL NOT NULL,
    saved_usd REAL NOT NULL,
    failed_tokens INTEGER NOT NULL,
    failed_usd REAL NOT NULL,
    successes INTEGER NOT NULL,
    worked INTEGER NOT NULL,
    PRIMARY KEY (run, task, day, phase, agent, model, skill)
) STRICT, WITHOUT ROWID;

-- The same, summed over runs and tasks.
CREATE TABLE cost_totals (
    day TEXT NOT NULL,
    principal TEXT NOT NULL,
    phase TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    skill TEXT NOT NULL,
    requests INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    usd REAL NOT NULL,
    saved_usd REAL NOT NULL,
    failed_tokens INTEGER NOT NULL,
    failed_usd REAL NOT NULL,
    successes INTEGER NOT NULL,
    worked INTEGER NOT NULL,
    PRIMARY KEY (day, principal, phase, agent, model, skill)
) STRICT, WITHOUT ROWID;

CREATE TABLE replies (
    request TEXT PRIMARY KEY,
    at      INTEGER NOT NULL,
    body    TEXT NOT NULL
) STRICT;

CREATE TABLE tokens (
    hash      TEXT PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    role      TEXT NOT NULL,
    revoked   INTEGER NOT NULL DEFAULT 0
) STRICT;
