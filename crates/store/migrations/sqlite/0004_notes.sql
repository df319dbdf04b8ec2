-- What sessions remember. `owner`, `shelf` and `key` are keyed digests, and `until` is in milliseconds since 1970.
-- A note that is not binding may be removed earlier, to make room.
CREATE TABLE notes (
    shelf      BLOB NOT NULL,
    key        BLOB NOT NULL,
    owner      BLOB NOT NULL,
    revision   INTEGER NOT NULL,
    until      INTEGER NOT NULL,
    is_binding INTEGER NOT NULL,
    sealed     BLOB NOT NULL,
    UNIQUE (shelf, key)
) STRICT;

CREATE INDEX notes_by_shelf ON notes (shelf, until, is_binding);
CREATE INDEX notes_by_age ON notes (is_binding, until);
