-- Both tables are derived from `audit`, as far as the record `indexed_to`, and are pruned with it.
ALTER TABLE store ADD COLUMN indexed_to INTEGER NOT NULL DEFAULT 0;

-- The latest record of each call, which has no `event` here, and each feedback, shadow and replay.
-- `at` is in milliseconds since 1970.
CREATE TABLE history (
    seq      INTEGER PRIMARY KEY,
    at       INTEGER NOT NULL,
    event    TEXT,
    troubled INTEGER NOT NULL,
    status   TEXT,
    code     TEXT,
    tool     TEXT,
    receptor TEXT,
    version  TEXT,
    caller   TEXT,
    user     TEXT,
    session  TEXT,
    scene    TEXT,
    trace_id TEXT
) STRICT;

CREATE INDEX history_by_at ON history (at);
-- This and the last hold the usual second filters, so that a rare pair is not sought through the whole table.
CREATE INDEX history_by_tool ON history (tool, seq, scene, status);
CREATE INDEX history_by_receptor ON history (receptor);
CREATE INDEX history_by_caller ON history (caller);
CREATE INDEX history_by_scene ON history (scene) WHERE scene IS NOT NULL;
CREATE INDEX history_by_trace_id ON history (trace_id);
CREATE INDEX history_by_session ON history (session) WHERE session IS NOT NULL;
CREATE INDEX history_by_user ON history (user) WHERE user IS NOT NULL;
CREATE INDEX history_by_event ON history (event) WHERE event IS NOT NULL;
CREATE INDEX history_by_troubled ON history (troubled, seq, status, code) WHERE troubled = 1;

-- Counts of ended calls for each minute, hour, day and week: `grain` and `start` are in seconds.
CREATE TABLE tallies (
    grain    INTEGER NOT NULL,
    is_total INTEGER NOT NULL,
    start    INTEGER NOT NULL,
    tool     TEXT NOT NULL,
    receptor TEXT NOT NULL,
    version  TEXT NOT NULL,
    scene    TEXT NOT NULL,
    code     TEXT NOT NULL,
    counts   TEXT NOT NULL,
    PRIMARY KEY (grain, is_total, start, tool, receptor, version, scene, code)
) STRICT, WITHOUT ROWID;
