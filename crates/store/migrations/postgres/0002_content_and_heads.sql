-- The columns and tables mean what SQLite's of the same names do. `calls` keeps its columns, so that a node of
-- format 1 can go on until its turn to be upgraded.
ALTER TABLE audit ADD COLUMN amendment bytea, ADD COLUMN content bytea;
ALTER TABLE audit ALTER content SET STORAGE EXTERNAL;

ALTER TABLE indexing ADD COLUMN encrypted_to bigint NOT NULL DEFAULT 0;

CREATE TABLE parties (
    id      text COLLATE "C" PRIMARY KEY,
    parties text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE plan_changes (
    id       text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    sealed   bytea NOT NULL,
    PRIMARY KEY (id, revision)
);
ALTER TABLE plan_changes ALTER sealed SET STORAGE EXTERNAL;

CREATE FUNCTION forget_plan_changes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM plan_changes WHERE id = new.id;
    RETURN NULL;
END $$;

CREATE TRIGGER call_ended AFTER UPDATE OF state ON calls
    FOR EACH ROW WHEN (new.state = 'ended' AND old.revision > 0) EXECUTE FUNCTION forget_plan_changes();

CREATE FUNCTION forget_parties() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM parties WHERE id = ANY (ARRAY(SELECT id FROM removed));
    RETURN NULL;
END $$;

CREATE TRIGGER calls_removed AFTER DELETE ON calls REFERENCING OLD TABLE AS removed
    FOR EACH STATEMENT EXECUTE FUNCTION forget_parties();

CREATE INDEX calls_by_size ON calls (due_at) WHERE state = 'ended' AND length(sealed) > 16384;
