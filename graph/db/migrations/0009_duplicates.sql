-- Hashes under which alike names meet, so that duplicates are found without comparing all pairs.
-- A meeting is only a hint: the names that the two entities hold at the time are then compared.
CREATE TABLE name_keys (
    kb integer NOT NULL,
    key bigint NOT NULL,
    entity_id bigint NOT NULL,
    side smallint NOT NULL,  -- two meet when their sides add up to 0: equals are 0, a short form -1, a long one 1
    PRIMARY KEY (kb, key, side, entity_id)
);

-- Two entities that met under a key, with names that are or were alike.
CREATE TABLE meetings (
    kb integer NOT NULL,
    score double precision NOT NULL,  -- of those two names
    later bigint NOT NULL,
    earlier bigint NOT NULL,
    PRIMARY KEY (kb, score, later, earlier)
);

-- Entities with names that are not in `name_keys` yet.
CREATE TABLE unkeyed (
    kb integer NOT NULL,
    entity_ids bigint[] NOT NULL
);
CREATE INDEX ON unkeyed (kb);

-- Two entities that a person has said are not the same.
CREATE TABLE kept_apart (
    kb integer NOT NULL,
    entity_id bigint NOT NULL,
    other_id bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, entity_id, other_id),
    CONSTRAINT lower_first CHECK (entity_id < other_id)
);
CALL keep_history('kept_apart', '{"entity_id": "entities", "other_id": "entities"}');
