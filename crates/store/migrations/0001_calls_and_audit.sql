-- A call's present state. `due_at` (milliseconds since 1970) is when a held call expires, when a
-- running call's lease runs out, and when an ended call's result may be forgotten.
CREATE TABLE calls (
    id     TEXT PRIMARY KEY,
    state  TEXT NOT NULL CHECK (state IN ('held', 'running', 'in_doubt', 'ended')),
    status TEXT NOT NULL,
    key    TEXT,
    due_at INTEGER NOT NULL,
    call   TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX calls_by_key ON calls (key) WHERE key IS NOT NULL;
CREATE INDEX calls_by_due ON calls (state, due_at);
CREATE INDEX calls_by_status ON calls (status, id);

-- Rows are only ever added.
CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    call_id TEXT,
    record  TEXT NOT NULL
) STRICT;

CREATE INDEX audit_by_call ON audit (call_id);
