-- The record's tenant, which is empty if it has none.
ALTER TABLE history ADD COLUMN tenant text COLLATE "C" DEFAULT '';

-- The tenant of a record, as the gateway would index it. PostgreSQL reads no JSON that has a NUL, so those are replaced.
CREATE FUNCTION tenant_of(facts text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    tenant text;
BEGIN
    tenant := coalesce(replace(facts, E'\\u0000', E'\\u0001')::json ->> 'tenant', '');
    RETURN CASE WHEN octet_length(tenant) > 256 THEN encode(sha256(convert_to(tenant, 'UTF8')), 'hex') ELSE tenant END;
EXCEPTION WHEN data_exception THEN
    -- A record that cannot be read is for `verify` to report.
    RETURN '';
END $$;

UPDATE history SET tenant = tenant_of(record) FROM audit
    WHERE (audit.chain, audit.place) = (history.chain, history.place) AND record LIKE '%"tenant":"%';

CREATE INDEX history_by_tenant ON history (tenant, seq) WHERE tenant <> '';

-- A node of an earlier format leaves the column null, and goes on indexing until its turn to be upgraded.
CREATE FUNCTION fill_tenant() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    new.tenant := tenant_of((SELECT record FROM audit WHERE (chain, place) = (new.chain, new.place)));
    RETURN new;
END $$;

CREATE TRIGGER indexed_without_tenant BEFORE INSERT ON history
    FOR EACH ROW WHEN (new.tenant IS NULL) EXECUTE FUNCTION fill_tenant();
