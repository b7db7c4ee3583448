-- One row for each version of a rule. Axiom rules follow the ontology; business rules are written by people.
CREATE TABLE rules (
    kb integer NOT NULL,
    id bigint NOT NULL,
    version integer NOT NULL,
    kind text NOT NULL CHECK (kind IN ('transitive', 'symmetric', 'inverse', 'sub_property', 'business')),
    name text NOT NULL,
    definition jsonb NOT NULL,  -- of an axiom: the predicates `declared_on` and `concludes`
    most integer NOT NULL,  -- conclusions, past which it is stopped
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, id, version)
);
CALL keep_history('rules');

-- A stopped version concludes nothing. A person starts the rule again as a new version.
CREATE TABLE rule_stops (
    kb integer NOT NULL,
    rule_id bigint NOT NULL,
    version integer NOT NULL,
    reason text NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, rule_id, version)
);
CALL keep_history('rule_stops', '{"rule_id": "rules"}');

-- How many conclusions each rule has now, so that a write need not count them.
CREATE TABLE rule_sizes (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    rule_id bigint NOT NULL,
    conclusions integer NOT NULL,
    PRIMARY KEY (kb, rule_id)
);

-- A concluded class has the predicate 'rdf:type', and the class's key as a text value.
CREATE TABLE derivations (
    kb integer NOT NULL,
    id bigint NOT NULL,
    subject bigint NOT NULL,
    predicate text COLLATE "C" NOT NULL,
    object bigint,
    value text,
    datatype text,
    unit text,
    valid_from text COLLATE "C",
    valid_to text COLLATE "C",
    holds tstzrange NOT NULL,
    confidence double precision NOT NULL,
    rule_id bigint NOT NULL,
    rule_version integer NOT NULL,
    depth integer NOT NULL,  -- of its proof: 1 when no premise is itself derived
    recorded_at timestamptz NOT NULL,
    invalidated_at timestamptz,
    PRIMARY KEY (kb, id),
    CONSTRAINT one_object CHECK ((object IS NULL) <> (value IS NULL))
);
-- A condition that is always true keeps an index from queries that do not imply it. Else a plan made while
-- the table was empty may look ids up in any of them, and go on doing so through a write that adds 100,000 rows.
-- A query that wants an index by record time says `recorded_at > '-infinity'`.
CREATE INDEX derivations_out ON derivations (kb, subject, predicate, object)
    INCLUDE (id, recorded_at, invalidated_at, holds) WHERE subject IS NOT NULL;
CREATE INDEX derivations_in ON derivations (kb, object, predicate)
    INCLUDE (id, subject, recorded_at, invalidated_at, holds) WHERE object IS NOT NULL;
CREATE INDEX derivations_by_rule ON derivations (kb, rule_id, id) INCLUDE (recorded_at, invalidated_at)
    WHERE rule_id IS NOT NULL;
CREATE INDEX derivations_opened ON derivations (kb, recorded_at, id) WHERE recorded_at > '-infinity';
CREATE INDEX derivations_closed ON derivations (kb, invalidated_at, id) WHERE invalidated_at IS NOT NULL;
CALL keep_history('derivations', '{"subject": "entities", "object": "entities", "rule_id": "rules"}');

-- What a derivation rests on: a fact, another derivation, or the class that an entity was given.
-- A derivation's premises never change. With others, it is another derivation.
CREATE TABLE premises (
    kb integer NOT NULL,
    derivation_id bigint NOT NULL,
    position smallint NOT NULL,
    fact_id bigint,
    derived_id bigint,
    entity_id bigint,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, derivation_id, position),
    CONSTRAINT one_premise CHECK (num_nonnulls(fact_id, derived_id, entity_id) = 1)
);
-- All rows of a base share one counter, so one index serves the three kinds.
CREATE INDEX premises_used ON premises (kb, coalesce(fact_id, derived_id, entity_id))
    WHERE coalesce(fact_id, derived_id, entity_id) IS NOT NULL;
CALL keep_history('premises',
    '{"derivation_id": "derivations", "fact_id": "facts", "derived_id": "derivations", "entity_id": "entities"}');

CREATE INDEX entities_revised ON entities (kb, recorded_at, id) WHERE recorded_at > '-infinity';
