-- Each token's calls in its current minute. Unlogged, so that counting never waits for the disk;
-- a crash only gives every token a fresh minute.
CREATE UNLOGGED TABLE call_counts (
    token_id uuid PRIMARY KEY,
    resets_at timestamptz NOT NULL,
    calls integer NOT NULL
) WITH (fillfactor = 50);

CREATE INDEX ON writes (token_id, stamp) WHERE token_id IS NOT NULL;

-- For following a source to the facts that it once stood behind.
CREATE INDEX ON evidence (kb, observation_id) WHERE invalidated_at IS NOT NULL;

-- For metrics across entities.
CREATE INDEX facts_numeric ON facts (kb, predicate) WHERE datatype = 'number';

-- Erasure and quarantine change what a past record time shows. Each raises this, which makes cursors lapse.
ALTER TABLE bases ADD redactions integer NOT NULL DEFAULT 0;
