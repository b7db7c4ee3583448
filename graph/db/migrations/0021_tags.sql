-- Labels of a note, such as a project or a repository, by which recall and search filter.
CREATE TABLE document_tags (
    kb integer NOT NULL,
    tag text COLLATE "C" NOT NULL,  -- case-folded
    document_id bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, tag, document_id)
);
CREATE INDEX ON document_tags (kb, document_id);
CALL keep_history('document_tags', '{"document_id": "documents"}');
