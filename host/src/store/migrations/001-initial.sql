-- Times are milliseconds since 1970.

CREATE TABLE runs (
    id      TEXT PRIMARY KEY,
    created INTEGER NOT NULL,
    -- Repeats the journal's last word, so that listing runs need not read it.
    status  TEXT NOT NULL,
    goal    TEXT NOT NULL,
    -- Raised by each new holder, which shuts out the one before.
    lease   INTEGER NOT NULL,
    spec    TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    seq    INTEGER PRIMARY KEY,
    run    TEXT NOT NULL REFERENCES runs,
    stream TEXT NOT NULL,
    at     INTEGER NOT NULL,
    kind   TEXT NOT NULL,
    body   TEXT NOT NULL
) STRICT;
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
