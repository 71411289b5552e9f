-- These three repeat the journal, so that lists and recovery need not read it.
ALTER TABLE runs ADD applying  INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD undone    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD cancelled INTEGER NOT NULL DEFAULT 0;

UPDATE runs SET
    applying = coalesce((
        SELECT kind = 'applying' FROM events
        WHERE run = id AND stream = 'apply' AND kind IN ('applying', 'applied') ORDER BY seq DESC LIMIT 1
    ), 0),
    undone = coalesce((
        SELECT body ->> 'undo' FROM events
        WHERE run = id AND stream = 'apply' AND kind = 'applying' ORDER BY seq DESC LIMIT 1
    ), 0),
    cancelled = status = 'failed' AND coalesce((
        SELECT body ->> '$.outcome.error' = 'The run was cancelled' FROM events
        WHERE run = id AND stream = 'run' AND kind = 'stopped' ORDER BY seq DESC LIMIT 1
    ), 0);

CREATE INDEX applying_runs ON runs (id) WHERE applying = 1;
CREATE INDEX runs_by_workspace ON runs (workspace);
CREATE INDEX memories_by_run ON memories (run) WHERE run IS NOT NULL;

-- A change to a skill's state folder that is decided, and may not be in the folder yet.
CREATE TABLE state_changes (
    folder TEXT PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

-- The latest time that each batch was given.
CREATE TABLE batches (
    key      TEXT PRIMARY KEY,
    -- Sets the idempotency keys of its rows apart from those of other times.
    round    TEXT NOT NULL,
    -- A hash of the skills and commands that it ran with.
    tools    TEXT NOT NULL,
    finished INTEGER NOT NULL
) STRICT;

-- The part of `usd` that was charged for models whose price is not known.
ALTER TABLE costs ADD estimated_usd REAL NOT NULL DEFAULT 0;
ALTER TABLE cost_totals ADD estimated_usd REAL NOT NULL DEFAULT 0;

-- A skill that has been removed holds no grant.
DELETE FROM grants WHERE version != 'built-in' AND skill NOT IN (SELECT name FROM skills);
