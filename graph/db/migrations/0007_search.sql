-- The pieces that search finds. They are written with their version, so they share its record time.
-- Their ids count 1, 2, 3 within a base, apart from the ledger's, and a version's are consecutive.
CREATE TABLE passages (
    kb integer NOT NULL,
    id integer NOT NULL,
    document_id bigint NOT NULL,
    version integer NOT NULL,
    seq integer NOT NULL,
    start integer NOT NULL,  -- in the text of that version
    text text NOT NULL,
    heading text,
    page integer,
    words integer NOT NULL,
    digest bytea NOT NULL,  -- of what is embedded, so that a later version can reuse its vector
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, id)
);
CREATE INDEX ON passages (kb, document_id, version, start);
CREATE INDEX ON passages (kb, document_id, digest);
CALL keep_history('passages', '{"document_id": "documents"}');

-- Which generation of postings and vectors a base searches. Reindexing builds the next one beside it.
-- Whoever adds passages or vectors locks this row, so `last_passage` and `revision` grow in commit order.
CREATE TABLE search_indexes (
    kb integer PRIMARY KEY REFERENCES bases ON DELETE CASCADE,
    model text NOT NULL,
    generation integer NOT NULL DEFAULT 1,
    last_passage integer NOT NULL DEFAULT 0,
    embedded_through integer NOT NULL DEFAULT 0,  -- no passage up to here lacks a vector
    revision bigint NOT NULL DEFAULT 0,  -- counts the batches of vectors
    epoch uuid NOT NULL DEFAULT gen_random_uuid()  -- changes when what servers hold in memory must be dropped
);

-- One row for each term of each batch of passages, so that a common word costs few rows.
CREATE TABLE postings (
    kb integer NOT NULL,
    generation integer NOT NULL,
    term text COLLATE "C" NOT NULL,
    first integer NOT NULL,  -- the passages of the batch
    last integer NOT NULL,
    entries bytea NOT NULL,  -- packed pairs: a passage's id, and how often the term is in it
    PRIMARY KEY (kb, generation, term, first)
);

CREATE TABLE vectors (
    kb integer NOT NULL,
    generation integer NOT NULL,
    passage_id integer NOT NULL,
    document_id bigint NOT NULL,
    revision bigint NOT NULL,
    embedding vector NOT NULL,
    PRIMARY KEY (kb, generation, passage_id)
);
CREATE INDEX ON vectors (kb, generation, revision);

CREATE INDEX ON documents (kb, recorded_at);
CREATE INDEX ON documents (kb, invalidated_at) WHERE invalidated_at IS NOT NULL;
CREATE INDEX ON tokens (id) WHERE quarantined_at IS NOT NULL;

-- An agent's update or removal of a document, which waits for a person.
CREATE TABLE document_changes (
    kb integer NOT NULL,
    id bigint NOT NULL,
    document_id bigint NOT NULL,
    action text NOT NULL CHECK (action IN ('update', 'remove')),
    kind text,  -- these six describe the new version
    text text,
    sections jsonb,
    original bytea,
    dated text COLLATE "C",
    category text,
    person_id uuid NOT NULL,
    token_id uuid NOT NULL,
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    closed_as text CHECK (closed_as IN ('approved', 'declined', 'superseded')),
    PRIMARY KEY (kb, id)
);
CREATE INDEX ON document_changes (kb, document_id);
CALL keep_history('document_changes', '{"document_id": "documents"}');

-- A quoted sentence that its document's latest version no longer has. Closed if a later one brings it back.
CREATE TABLE dropped_sentences (
    kb integer NOT NULL,
    document_id bigint NOT NULL,
    version integer NOT NULL,  -- where it was quoted from
    start integer NOT NULL,
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, document_id, version, start, recorded_at)
);
CALL keep_history('dropped_sentences', '{"document_id": "documents"}');

-- A person's word that an observation stands, although its sentence was dropped.
CREATE TABLE kept_evidence (
    kb integer NOT NULL,
    observation_id bigint NOT NULL,
    document_id bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, observation_id)
);
CALL keep_history('kept_evidence', '{"observation_id": "observations", "document_id": "documents"}');

-- What people see of background work. The queue itself (procrastinate's tables) holds only these ids.
CREATE TABLE jobs (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    id bigint GENERATED ALWAYS AS IDENTITY,
    kind text NOT NULL,
    status text NOT NULL DEFAULT 'queued' CHECK (status IN ('queued', 'running', 'done', 'failed')),
    done integer NOT NULL DEFAULT 0,
    total integer NOT NULL,
    options jsonb NOT NULL,
    error text,
    person_id uuid,
    token_id uuid,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    PRIMARY KEY (kb, id)
);
CREATE INDEX ON jobs (kb, kind) WHERE finished_at IS NULL;

-- The files or documents that a job works through.
CREATE TABLE job_items (
    kb integer NOT NULL,
    job_id bigint NOT NULL,
    seq integer NOT NULL,
    document_id bigint,
    path text,  -- of an upload, until it is a document
    upload bytea,
    category text,
    version integer,  -- how far a long document has been read
    position integer NOT NULL DEFAULT 0,
    outcome text,  -- NULL while it waits; 'failed', or the job's own word
    reason text,
    PRIMARY KEY (kb, job_id, seq),
    FOREIGN KEY (kb, job_id) REFERENCES jobs ON DELETE CASCADE
);
CREATE INDEX ON job_items (kb, job_id, seq) WHERE outcome IS NULL;
CREATE INDEX ON job_items (kb, document_id) WHERE document_id IS NOT NULL;
