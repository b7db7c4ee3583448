-- Every source: a note, a file, a web page or a fact file. One row for each state that a document has been in;
-- a deleted document has no open row.
CREATE TABLE documents (
    kb integer NOT NULL,
    id bigint NOT NULL,
    kind text NOT NULL CHECK (kind IN ('note', 'file', 'web', 'import')),
    version integer NOT NULL,
    path text NOT NULL,
    category text,
    dated text COLLATE "C",  -- its own date, as an ISO prefix
    source text,  -- of an import: the name under which later files replace it; of a file: where on a disk it was
    replaces bigint,  -- of a note: the earlier note that it outdates
    person_id uuid,  -- who brought this version; NULL for an operator
    token_id uuid,
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, id, recorded_at)
);
CREATE INDEX ON documents (kb, path);
CREATE INDEX ON documents (kb, replaces) WHERE replaces IS NOT NULL;
CREATE INDEX ON documents (kb, source) WHERE source IS NOT NULL;
CREATE INDEX ON documents (token_id, recorded_at) WHERE token_id IS NOT NULL;
CALL keep_history('documents', '{"replaces": "documents"}');

CREATE TABLE contents (
    kb integer NOT NULL,
    document_id bigint NOT NULL,
    version integer NOT NULL,
    sha256 bytea NOT NULL,
    text text NOT NULL,
    original bytea,  -- the file's own bytes
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, document_id, version)
);
CREATE INDEX ON contents (kb, sha256);
CALL keep_history('contents', '{"document_id": "documents"}');
