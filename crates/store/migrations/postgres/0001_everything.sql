-- The tables mean what SQLite's of the same names do. Times are milliseconds since 1970.

-- One row. `keys` are sealed with the master key, which is in `open_master` until an operator gives one.
CREATE TABLE store (
    id          boolean PRIMARY KEY DEFAULT true CHECK (id),
    keys        bytea NOT NULL,
    open_master text,
    revision    bigint NOT NULL DEFAULT 0
);

CREATE TABLE calls (
    id            text COLLATE "C" PRIMARY KEY,
    state         text NOT NULL CHECK (state IN ('held', 'running', 'waiting', 'in_doubt', 'ended')),
    revision      bigint NOT NULL,
    status        text NOT NULL,
    key           text COLLATE "C",
    derived       text COLLATE "C",
    resource      text COLLATE "C",
    overtaken     boolean NOT NULL DEFAULT false,
    claimed_until bigint,
    due_at        bigint NOT NULL,
    process       bigint NOT NULL,
    sealed        bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);

ALTER TABLE calls ALTER sealed SET STORAGE EXTERNAL;

CREATE INDEX calls_by_key ON calls (key) WHERE key IS NOT NULL;
CREATE INDEX calls_by_derived ON calls (derived, (state <> 'in_doubt'), (status = 'denied'), id) WHERE derived IS NOT NULL;
CREATE INDEX calls_by_resource ON calls (resource) WHERE resource IS NOT NULL AND (derived IS NOT NULL OR state <> 'ended');
CREATE INDEX calls_by_due ON calls (state, due_at);
CREATE INDEX calls_by_status ON calls (status, id) WHERE status <> 'success';

CREATE TABLE spending (
    account text COLLATE "C" PRIMARY KEY,
    spent   bigint NOT NULL,
    ends_at bigint NOT NULL
);

CREATE SEQUENCE fact_versions;

CREATE TABLE facts (
    kind       text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    version    bigint NOT NULL,
    expires_at bigint,
    due_at     bigint,
    sealed     bytea NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE INDEX facts_by_due ON facts (kind, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX facts_by_expiry ON facts (expires_at) WHERE expires_at IS NOT NULL;

-- A commit appends to any chain that no other is appending to. Their number is fixed, and each has its
-- `start` and its `finish` sealed, so neither a chain nor the end of one can go missing unseen.
CREATE TABLE chains (
    chain  integer PRIMARY KEY,
    length bigint NOT NULL,
    start  bytea NOT NULL,
    finish bytea NOT NULL
) WITH (fillfactor = 20);

CREATE TABLE audit (
    chain  integer NOT NULL,
    place  bigint NOT NULL,
    record text NOT NULL,
    mac    bytea NOT NULL,
    PRIMARY KEY (chain, place)
);

-- One row: how far `history` and `tallies` have followed each chain, and the last `seq` that was given out.
CREATE TABLE indexing (
    id       boolean PRIMARY KEY DEFAULT true CHECK (id),
    places   bigint[] NOT NULL,
    last_seq bigint NOT NULL
);

-- Every record, in one order. `is_latest` marks the latest step of each call.
CREATE TABLE history (
    seq       bigint PRIMARY KEY,
    chain     integer NOT NULL,
    place     bigint NOT NULL,
    at        bigint NOT NULL,
    is_latest boolean NOT NULL,
    troubled  boolean NOT NULL,
    event     text COLLATE "C",
    call_id   text COLLATE "C",
    status    text COLLATE "C",
    code      text COLLATE "C",
    tool      text COLLATE "C",
    receptor  text COLLATE "C",
    version   text COLLATE "C",
    caller    text COLLATE "C",
    for_user  text COLLATE "C",
    session   text COLLATE "C",
    scene     text COLLATE "C",
    trace_id  text COLLATE "C"
);

CREATE UNIQUE INDEX history_by_place ON history (chain, place);
CREATE INDEX history_by_at ON history (at);
CREATE INDEX history_by_call ON history (call_id);
CREATE INDEX history_by_trace ON history (trace_id, seq);
CREATE INDEX history_by_tool ON history (tool, seq) WHERE is_latest;
CREATE INDEX history_by_session ON history (session, seq) WHERE session IS NOT NULL;
CREATE INDEX history_by_user ON history (for_user, seq) WHERE for_user IS NOT NULL;
CREATE INDEX history_by_event ON history (event, seq) WHERE event IN ('feedback', 'shadow', 'replayed');
CREATE INDEX history_by_trouble ON history (seq) WHERE troubled AND is_latest;

CREATE TABLE tallies (
    grain    bigint NOT NULL,
    is_total boolean NOT NULL,
    start    bigint NOT NULL,
    tool     text COLLATE "C" NOT NULL,
    receptor text COLLATE "C" NOT NULL,
    version  text COLLATE "C" NOT NULL,
    scene    text COLLATE "C" NOT NULL,
    code     text COLLATE "C" NOT NULL,
    counts   text NOT NULL,
    PRIMARY KEY (grain, is_total, start, tool, receptor, version, scene, code)
) WITH (fillfactor = 70);

-- Each process also holds the advisory lock of its number. The table is lost in a crash or a failover,
-- and until a process is back in it, only its leases tell whether it lives.
CREATE UNLOGGED TABLE processes (
    process bigint PRIMARY KEY,
    is_node boolean NOT NULL,
    seen_at bigint NOT NULL
) WITH (fillfactor = 20);

CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint
$$;

-- The functions below rely on their commit's advisory locks on every id, digest, resource, account and fact that they are given.

CREATE FUNCTION claimant(digest text, moment bigint) RETURNS TABLE (id text, sealed bytea) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT c.id::text COLLATE "default", c.sealed FROM calls c WHERE c.key = digest AND c.claimed_until > moment LIMIT 1;
    IF NOT FOUND THEN
        RETURN QUERY SELECT c.id::text COLLATE "default", c.sealed FROM calls c WHERE c.derived = digest AND c.claimed_until > moment
            ORDER BY c.state <> 'in_doubt', c.status = 'denied', c.id LIMIT 1;
    END IF;
END $$;

-- Makes all of the charges; or none, and gives the place from 1 of one that does not fit.
CREATE FUNCTION charge(accounts text[], amounts bigint[], limits bigint[], ends bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(accounts) LOOP
        IF amounts[i] > 0 AND amounts[i] + coalesce((SELECT spent FROM spending WHERE account = accounts[i]), 0) > limits[i] THEN
            RETURN i;
        END IF;
    END LOOP;
    FOR i IN 1 .. cardinality(accounts) LOOP
        INSERT INTO spending AS s VALUES (accounts[i], greatest(amounts[i], 0), ends[i])
            ON CONFLICT (account) DO UPDATE SET spent = greatest(s.spent + amounts[i], 0), ends_at = greatest(s.ends_at, ends[i]);
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION open_call(
    new calls, sought text[], moment bigint, accounts text[], amounts bigint[], limits bigint[], ends bigint[],
    OUT taken_id text, OUT taken bytea, OUT unfit integer
) LANGUAGE plpgsql AS $$
DECLARE
    digest text;
BEGIN
    SELECT id, sealed INTO taken_id, taken FROM calls WHERE id = new.id;
    FOREACH digest IN ARRAY sought LOOP
        EXIT WHEN taken_id IS NOT NULL;
        SELECT id, sealed INTO taken_id, taken FROM claimant(digest, moment);
    END LOOP;
    IF taken_id IS NULL THEN
        unfit := charge(accounts, amounts, limits, ends);
        IF unfit IS NULL THEN
            INSERT INTO calls VALUES (new.*);
        END IF;
    END IF;
END $$;

CREATE FUNCTION advance_call(
    new calls, retires boolean, moment bigint, accounts text[], amounts bigint[], limits bigint[], ends bigint[]
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE calls SET state = new.state, revision = new.revision, status = new.status, key = new.key,
        derived = CASE WHEN overtaken AND new.state = 'ended' THEN NULL ELSE new.derived END,
        resource = new.resource, overtaken = overtaken AND new.state <> 'running', claimed_until = new.claimed_until,
        due_at = new.due_at, process = new.process, sealed = new.sealed
        WHERE id = new.id AND revision = new.revision - 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF retires AND new.resource IS NOT NULL THEN
        UPDATE calls SET derived = CASE WHEN state = 'in_doubt' THEN derived END, overtaken = true
            WHERE resource = new.resource AND derived IS NOT NULL AND id <> new.id AND status IN ('success', 'unknown');
    END IF;
    IF new.state IN ('ended', 'in_doubt') THEN
        UPDATE facts SET due_at = moment, version = nextval('fact_versions')
            WHERE kind = 'callback' AND name > new.id || '/' AND name < new.id || '0';
    END IF;
    PERFORM charge(accounts, amounts, limits, ends);
    RETURN true;
END $$;

-- Without a `new.sealed` the fact is removed. `new.version` is the one that it must still have, if any.
CREATE FUNCTION change_fact(new facts, is_watched boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    present bigint := (SELECT version FROM facts WHERE kind = new.kind AND name = new.name);
BEGIN
    IF new.version <> coalesce(present, 0) OR (new.sealed IS NULL AND present IS NULL) THEN
        RETURN false;
    END IF;
    IF new.sealed IS NULL THEN
        DELETE FROM facts WHERE kind = new.kind AND name = new.name;
    ELSE
        INSERT INTO facts VALUES (new.kind, new.name, nextval('fact_versions'), new.expires_at, new.due_at, new.sealed)
            ON CONFLICT (kind, name) DO UPDATE
            SET (version, expires_at, due_at, sealed) = (excluded.version, excluded.expires_at, excluded.due_at, excluded.sealed);
    END IF;
    IF is_watched THEN
        -- It follows the clock, so that a database which has been restored never repeats a number that a node remembers.
        UPDATE store SET revision = greatest(revision + 1, now_ms());
    END IF;
    RETURN true;
END $$;
