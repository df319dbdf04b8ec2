-- Finds one tenant's records, in the order of the log.
CREATE INDEX audit_by_tenant ON audit (record ->> 'tenant') WHERE record ->> 'tenant' IS NOT NULL;
