-- World times are stored as stated: ISO prefixes in UTC ('2024', '2024-03-15T09Z'), which carry their own
-- precision and sort by it. `valid_to` may also be 'unknown'. A literal is (value, datatype, unit).

-- Classes and predicates, one row for each version.
CREATE TABLE terms (
    kb integer NOT NULL,
    kind text NOT NULL CHECK (kind IN ('class', 'predicate')),
    key text NOT NULL,
    definition jsonb NOT NULL,
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, kind, key, recorded_at)
);
CALL keep_history('terms');

-- One row for each version of an entity. At any record time since its creation, exactly one is held.
CREATE TABLE entities (
    kb integer NOT NULL,
    id bigint NOT NULL,
    name text NOT NULL,
    class_key text,
    disambiguator text,
    merged_into bigint,
    canonical bigint,  -- the end of the chain of merges; NULL while it stands for itself
    retired boolean NOT NULL DEFAULT false,  -- all that named it has been withdrawn
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, id, recorded_at),
    CONSTRAINT merged_together CHECK ((merged_into IS NULL) = (canonical IS NULL))
);
CREATE INDEX ON entities (kb, canonical) WHERE canonical IS NOT NULL;
CREATE INDEX ON entities (kb, id) WHERE retired;
CALL keep_history('entities', '{"merged_into": "entities", "canonical": "entities"}');

-- Everything that an entity is called: its names past and present, its aliases and users' own ids.
CREATE TABLE names (
    kb integer NOT NULL,
    entity_id bigint NOT NULL,
    name text NOT NULL,
    folded text COLLATE "C" NOT NULL,
    id_source text,  -- set for an external id: the source that issued it, or '' when none was named
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz
);
CREATE INDEX ON names (kb, entity_id);
CREATE INDEX ON names (kb, folded);
CREATE INDEX ON names USING gin (folded gin_trgm_ops) WITH (gin_pending_list_limit = 256);
CREATE INDEX names_words ON names USING gin (string_to_array(folded, ' ')) WITH (gin_pending_list_limit = 64);
CALL keep_history('names', '{"entity_id": "entities"}');

-- What one source said. It is live until it is withdrawn (`invalidated_at`) or its document is deleted.
CREATE TABLE observations (
    kb integer NOT NULL,
    id bigint NOT NULL,
    subject bigint NOT NULL,
    predicate text COLLATE "C" NOT NULL,
    object bigint,
    value text,
    datatype text,
    unit text,
    qualifiers jsonb,
    valid_from text COLLATE "C",
    valid_to text COLLATE "C",
    dated text COLLATE "C",  -- the date of the evidence
    confidence double precision NOT NULL,
    document_id bigint,  -- NULL: typed by the author of the write
    version integer,
    quote text,
    quote_start integer,  -- in the text of that version
    line integer,  -- the row of a fact file
    proposal_id bigint,
    replaces bigint,  -- the observation that this one corrects
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, id),
    CONSTRAINT one_object CHECK ((object IS NULL) <> (value IS NULL))
);
CREATE INDEX ON observations (kb, subject, predicate, object);
-- Ends with the subject, so that whichever of the two serves a whole triple, it does not read all of a hub.
CREATE INDEX ON observations (kb, object, predicate, subject) WHERE object IS NOT NULL;
CREATE INDEX ON observations (kb, hashtextextended(value, 0), predicate) WHERE value IS NOT NULL;
CREATE INDEX ON observations (kb, document_id) WHERE document_id IS NOT NULL;
CREATE INDEX ON observations (kb, proposal_id) WHERE proposal_id IS NOT NULL;
CREATE INDEX ON observations (kb, recorded_at) WHERE line IS NULL OR replaces IS NOT NULL;  -- for undo
CALL keep_history('observations',
    '{"subject": "entities", "object": "entities", "document_id": "documents", "replaces": "observations"}');

-- What a person decided about an observation. In force until it is undone or its document is deleted.
--   retract: it is wrong, and so is any fact file that says the same again
--   replace: something else now speaks for it (a newer file of its source, or a copy about a namesake)
--   keep:    it and `other_id` both hold, although their predicate is single-valued
CREATE TABLE decisions (
    kb integer NOT NULL,
    kind text NOT NULL CHECK (kind IN ('retract', 'replace', 'keep')),
    observation_id bigint NOT NULL,
    other_id bigint,
    document_id bigint,
    proposal_id bigint,
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz
);
CREATE INDEX ON decisions (kb, observation_id);
CREATE INDEX ON decisions (kb, recorded_at);
CREATE INDEX ON decisions (kb, document_id) WHERE document_id IS NOT NULL;
CREATE INDEX ON decisions (kb, proposal_id) WHERE proposal_id IS NOT NULL;
CALL keep_history('decisions',
    '{"observation_id": "observations", "other_id": "observations", "document_id": "documents"}');

-- Facts, their evidence and their conflicts are a function of the tables above. Only reconciling writes them.
CREATE TABLE facts (
    kb integer NOT NULL,
    id bigint NOT NULL,
    subject bigint NOT NULL,
    predicate text COLLATE "C" NOT NULL,
    object bigint,
    value text,
    datatype text,
    unit text,
    qualifiers jsonb,
    valid_from text COLLATE "C",
    valid_to text COLLATE "C",
    holds tstzrange NOT NULL,  -- empty: undated, so that no `at` selects it
    confidence double precision NOT NULL,
    supersedes bigint,
    opened_as text NOT NULL,  -- the change that this row is: asserted, corrected or merged
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    closed_as text,  -- set when no row supersedes it: rejected, corrected or merged
    PRIMARY KEY (kb, id),
    CONSTRAINT one_object CHECK ((object IS NULL) <> (value IS NULL)),
    CONSTRAINT closed_later CHECK (invalidated_at > recorded_at)
);
CREATE INDEX facts_out ON facts (kb, subject, object, id)
    INCLUDE (recorded_at, invalidated_at, holds, predicate, valid_from, opened_as, closed_as);
CREATE INDEX facts_in ON facts (kb, object, subject, id)
    INCLUDE (recorded_at, invalidated_at, holds, predicate, valid_from, opened_as, closed_as) WHERE object IS NOT NULL;
-- Always true, but only for queries on the column: a plan made for a tiny table would look anything up in it.
CREATE INDEX facts_opened ON facts (kb, recorded_at, id) WHERE recorded_at IS NOT NULL;
CREATE INDEX facts_revised ON facts (kb, recorded_at, id) WHERE opened_as <> 'asserted';
CREATE INDEX facts_closed ON facts (kb, invalidated_at, id) WHERE invalidated_at IS NOT NULL;
CREATE INDEX ON facts (kb, supersedes) WHERE supersedes IS NOT NULL;
CALL keep_history('facts', '{"subject": "entities", "object": "entities", "supersedes": "facts"}');

CREATE TABLE evidence (
    kb integer NOT NULL,
    fact_id bigint NOT NULL,
    observation_id bigint NOT NULL,
    document_id bigint,  -- the observation's, so that reads need not visit it
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz
);
CREATE INDEX ON evidence (kb, fact_id);
CREATE INDEX ON evidence (kb, observation_id) WHERE invalidated_at IS NULL;
CALL keep_history('evidence', '{"fact_id": "facts", "observation_id": "observations"}');

-- Two facts of a single-valued predicate that hold at once.
CREATE TABLE conflicts (
    kb integer NOT NULL,
    id bigint NOT NULL,
    prior_id bigint NOT NULL,
    incoming_id bigint NOT NULL,
    reason text NOT NULL CHECK (reason IN ('same_start', 'no_dates', 'overlap', 'same_period')),
    status text NOT NULL CHECK (status IN ('open', 'kept_both')),
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    closed_as text,  -- kept_both, reopened, retracted or revised
    PRIMARY KEY (kb, id)
);
CREATE INDEX ON conflicts (kb, prior_id) WHERE prior_id IS NOT NULL;
CREATE INDEX ON conflicts (kb, incoming_id) WHERE incoming_id IS NOT NULL;
CALL keep_history('conflicts', '{"prior_id": "facts", "incoming_id": "facts"}');

-- An entity's facts in both directions, from the two covering indexes alone.
-- With its tests outside the union, Postgres needs no step between an index and the caller.
CREATE FUNCTION edges(base integer, entity bigint, as_of timestamptz)
RETURNS TABLE (id bigint, other bigint, outgoing boolean, predicate text, holds tstzrange, valid_from text)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT id, other, outgoing, predicate, holds, valid_from FROM (
        SELECT *, subject AS near, object AS other, true AS outgoing FROM facts
        UNION ALL SELECT *, object, subject, false FROM facts) f
    WHERE kb = base AND near = entity AND (outgoing OR other <> entity) AND held(recorded_at, invalidated_at, as_of)
$$;

CREATE FUNCTION entity_at(base integer, entity bigint, as_of timestamptz) RETURNS SETOF entities
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 AS $$
    SELECT * FROM entities WHERE kb = base AND id = entity AND recorded_at <= as_of
    ORDER BY recorded_at DESC LIMIT 1
$$;

-- A document as it last stood, even if it had been deleted by then.
CREATE FUNCTION document_at(base integer, document bigint, as_of timestamptz) RETURNS SETOF documents
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 AS $$
    SELECT * FROM documents WHERE kb = base AND id = document AND recorded_at <= as_of
    ORDER BY recorded_at DESC LIMIT 1
$$;

CREATE VIEW observation_states AS
SELECT o.*, o.invalidated_at IS NULL AND (o.document_id IS NULL OR (
    SELECT true FROM documents d WHERE d.kb = o.kb AND d.id = o.document_id AND d.invalidated_at IS NULL
) IS TRUE) AS live
FROM observations o;

CREATE VIEW decisions_in_force AS
SELECT c.* FROM decisions c
WHERE c.invalidated_at IS NULL AND (c.document_id IS NULL OR (
    SELECT true FROM documents d WHERE d.kb = c.kb AND d.id = c.document_id AND d.invalidated_at IS NULL
));
