-- A call's present state. `due_at` (milliseconds since 1970) is when a held call expires, when a
-- running call's lease runs out, and when an ended call's result may be forgotten.
CREATE TABLE calls (
    id       TEXT PRIMARY KEY,
    state    TEXT NOT NULL CHECK (state IN ('held', 'running', 'in_doubt', 'ended')),
    revision INTEGER NOT NULL,
    status   TEXT NOT NULL,
    key      TEXT,
    due_at   INTEGER NOT NULL,
    sealed   BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX calls_by_key ON calls (key) WHERE key IS NOT NULL;
CREATE INDEX calls_by_due ON calls (state, due_at);
CREATE INDEX calls_by_status ON calls (status, id);

-- Rows are added at the end and pruned from the start. `mac` covers the row and the `mac` before it.
CREATE TABLE audit (
    seq    INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    mac    BLOB NOT NULL
) STRICT;

CREATE INDEX audit_by_call ON audit (record ->> 'call_id');

CREATE TABLE facts (
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    version    INTEGER NOT NULL,
    expires_at INTEGER,
    sealed     BLOB NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT;

-- One row. `keys` holds the keys for sealing and for the chain, sealed with the master key.
-- `anchor` is the last pruned record's place and `mac`, sealed, from which the chain goes on.
CREATE TABLE store (
    id           INTEGER PRIMARY KEY CHECK (id = 1),
    keys         BLOB NOT NULL,
    anchor       BLOB NOT NULL,
    last_version INTEGER NOT NULL DEFAULT 0,
    revision     INTEGER NOT NULL DEFAULT 0
) STRICT;
