-- What has been suggested. Nothing here is part of the graph. One row for each state of a proposal.
CREATE TABLE proposals (
    kb integer NOT NULL,
    id bigint NOT NULL,
    status text NOT NULL CHECK (status IN ('pending', 'support', 'confirmed', 'rejected', 'withdrawn')),
    action text NOT NULL CHECK (action IN ('add', 'end', 'correct')),
    subject_name text NOT NULL,
    subject_folded text COLLATE "C" NOT NULL,
    subject_class text,
    subject_id bigint,  -- picked by a reviewer, or linked when it was settled; 0 asks for a new entity
    predicate text COLLATE "C" NOT NULL,
    inferred boolean NOT NULL,
    object_name text NOT NULL,  -- of a literal: the words that stated it
    object_folded text COLLATE "C",
    object_class text,
    object_id bigint,
    value text,
    datatype text,
    unit text,
    qualifiers jsonb,
    valid_from text COLLATE "C",
    valid_to text COLLATE "C",
    confidence double precision NOT NULL,
    fingerprint bytea NOT NULL,  -- of what was first proposed, so that a repeat is known after an edit too
    pattern text,
    swapped boolean NOT NULL,  -- subject and object stand the other way round from the pattern's own reading
    edited boolean NOT NULL,
    by_agent boolean NOT NULL,
    unquoted boolean NOT NULL,  -- the agent named something that its sentence does not
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, id, recorded_at)
);
CREATE INDEX ON proposals (kb, status, id) INCLUDE (recorded_at, invalidated_at);
CREATE INDEX ON proposals (kb, fingerprint) WHERE invalidated_at IS NULL;
CREATE INDEX ON proposals (kb, subject_folded);
CREATE INDEX ON proposals (kb, object_folded);
CREATE INDEX ON proposals (kb, subject_id, predicate) WHERE status = 'support';
CREATE INDEX ON proposals (kb, pattern, edited, recorded_at)
    WHERE invalidated_at IS NULL AND status IN ('confirmed', 'rejected');
CALL keep_history('proposals');

-- The sentences behind a proposal. A repeat adds one to the same card.
CREATE TABLE quotes (
    kb integer NOT NULL,
    proposal_id bigint NOT NULL,
    document_id bigint NOT NULL,
    version integer NOT NULL,
    start integer NOT NULL,  -- in the text of that version
    sentence text NOT NULL,
    spans jsonb NOT NULL,  -- [role, start, end] inside the sentence; the role is subject, object or time
    dated text COLLATE "C",
    person_id uuid,
    token_id uuid,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, proposal_id, document_id, version, start)
);
CREATE INDEX ON quotes (kb, document_id);
CREATE INDEX ON quotes (kb, token_id, proposal_id) WHERE token_id IS NOT NULL;
CALL keep_history('quotes', '{"proposal_id": "proposals", "document_id": "documents"}');

CREATE FUNCTION quarantined_at(token uuid) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT quarantined_at FROM tokens WHERE id = token);

-- Having no subquery, this one is inlined, so a row that came through no token costs no call.
CREATE FUNCTION quarantined(token uuid) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN token IS NOT NULL AND quarantined_at(token) IS NOT NULL;

CREATE VIEW live_quotes AS
SELECT q.* FROM quotes q
WHERE NOT quarantined(q.token_id)
  AND (SELECT true FROM documents d WHERE d.kb = q.kb AND d.id = q.document_id AND d.invalidated_at IS NULL);
