-- A source that is read on a schedule, with the state of its latest run.
CREATE TABLE connectors (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    id uuid PRIMARY KEY,
    kind text NOT NULL,
    location text NOT NULL,  -- never contains a password
    name text NOT NULL,  -- the first component of its documents' paths
    options jsonb NOT NULL,
    credential text,  -- encrypted with a key that is not in the database
    run_interval interval,  -- NULL if it runs only on request
    extract boolean NOT NULL,
    person_id uuid,  -- the admin on whose behalf it runs; NULL for an operator
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    next_run_at timestamptz,
    cursor text,
    job_id bigint,  -- the latest run
    is_listed boolean NOT NULL DEFAULT false,  -- whether that run has filled connector_queue
    counts jsonb NOT NULL DEFAULT '{}',
    warnings text[] NOT NULL DEFAULT '{}',
    held_version text,  -- a query result that would end too many facts
    held_reason text,
    approved_version text,
    UNIQUE (kb, name)
);

-- The stored version of each item.
CREATE TABLE connector_items (
    kb integer NOT NULL,
    connector_id uuid NOT NULL REFERENCES connectors ON DELETE CASCADE,
    key bytea NOT NULL,  -- the SHA-256 of its path, so that no text remains after an erasure
    version text,
    document_id bigint,
    status text NOT NULL CHECK (status IN ('present', 'missing', 'erased')),
    PRIMARY KEY (connector_id, key)
);
CREATE INDEX ON connector_items (kb, document_id);

-- Item versions that are listed and not yet stored. A failed one stays, and the next run retries it.
CREATE TABLE connector_queue (
    kb integer NOT NULL,
    connector_id uuid NOT NULL REFERENCES connectors ON DELETE CASCADE,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    key bytea NOT NULL,
    path text NOT NULL,
    version text,
    dated text,
    reference text NOT NULL,
    error text,
    PRIMARY KEY (connector_id, seq)
);
CREATE INDEX ON connector_queue (connector_id, key);

-- A connector's removal request has no token and, if an operator set it up, no user.
ALTER TABLE document_changes ALTER person_id DROP NOT NULL, ALTER token_id DROP NOT NULL;
