-- The table means what SQLite's of the same name does.
CREATE TABLE notes (
    shelf      bytea NOT NULL,
    key        bytea NOT NULL,
    owner      bytea NOT NULL,
    revision   bigint NOT NULL,
    until      bigint NOT NULL,
    is_binding boolean NOT NULL,
    sealed     bytea NOT NULL,
    PRIMARY KEY (shelf, key)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX notes_by_shelf ON notes (shelf, until, is_binding);
CREATE INDEX notes_by_age ON notes (is_binding, until);
