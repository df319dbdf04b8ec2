-- A call's present state. Times are milliseconds since 1970. `due_at` is when a held call expires,
-- a running call's lease runs out, a waiting call is looked at, a call in doubt is verified, or an
-- ended call may be forgotten.
-- A write is known again by `key` or `derived` until `claimed_until`. `process` wrote the row.
-- `overtaken` marks a call in doubt whose resource has been written to since.
CREATE TABLE calls (
    id            TEXT PRIMARY KEY,
    -- For `IN`, SQLite would build a table of the values at every write.
    state         TEXT NOT NULL
        CHECK (state = 'ended' OR state = 'running' OR state = 'held' OR state = 'waiting' OR state = 'in_doubt'),
    revision      INTEGER NOT NULL,
    status        TEXT NOT NULL,
    key           TEXT,
    derived       TEXT,
    resource      TEXT,
    overtaken     INTEGER NOT NULL DEFAULT 0,
    claimed_until INTEGER,
    due_at        INTEGER NOT NULL,
    process       TEXT NOT NULL,
    sealed        BLOB NOT NULL
) STRICT;

CREATE INDEX calls_by_key ON calls (key) WHERE key IS NOT NULL;
CREATE INDEX calls_by_derived ON calls (derived, state != 'in_doubt', status = 'denied', id) WHERE derived IS NOT NULL;
CREATE INDEX calls_by_resource ON calls (resource) WHERE resource IS NOT NULL AND derived IS NOT NULL;
CREATE INDEX calls_by_due ON calls (state, due_at);
CREATE INDEX calls_by_status ON calls (status, id);

-- Rows are added at the end and pruned from the start. `mac` covers the row and the `mac` before it.
CREATE TABLE audit (
    seq    INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    mac    BLOB NOT NULL
) STRICT;

CREATE INDEX audit_by_call ON audit (record ->> 'call_id');

-- What has been spent of each budget, in thousandths.
CREATE TABLE spending (
    account TEXT PRIMARY KEY,
    spent   INTEGER NOT NULL,
    ends_at INTEGER NOT NULL
) STRICT;

CREATE TABLE facts (
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    version    INTEGER NOT NULL,
    expires_at INTEGER,
    due_at     INTEGER,
    sealed     BLOB NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT;

CREATE INDEX facts_by_due ON facts (kind, due_at) WHERE due_at IS NOT NULL;

-- One row. `keys` holds the keys for sealing and for the chain, sealed with the master key.
-- `anchor` is the last pruned record's place and `mac`, sealed, from which the chain goes on.
CREATE TABLE store (
    id           INTEGER PRIMARY KEY CHECK (id = 1),
    keys         BLOB NOT NULL,
    anchor       BLOB NOT NULL,
    last_version INTEGER NOT NULL DEFAULT 0,
    revision     INTEGER NOT NULL DEFAULT 0
) STRICT;
