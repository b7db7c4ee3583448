-- Names that a reviewer marked as not an entity. Extracted facts that use one are not queued.
CREATE TABLE ignored_names (
    kb integer NOT NULL,
    folded text COLLATE "C" NOT NULL,
    id bigint NOT NULL,
    name text NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, folded)
);

-- Names that an agent looked up and did not find. They only order the review queue, and every erasure deletes them.
CREATE TABLE failed_lookups (
    kb integer NOT NULL,
    folded text COLLATE "C" NOT NULL,
    token_id uuid NOT NULL,
    requested_at timestamptz NOT NULL,
    PRIMARY KEY (kb, folded, token_id)
);
CREATE INDEX ON failed_lookups (kb, requested_at);

-- Decisions on `proposal_id` up to `recorded_at` give the extractor no feedback.
CREATE TABLE feedback_exclusions (
    kb integer NOT NULL,
    proposal_id bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, proposal_id, recorded_at)
);

-- An admin's standing decision to confirm matching proposals. Only `disabled_at` is ever updated.
CREATE TABLE approval_policies (
    kb integer NOT NULL,
    id bigint NOT NULL,  -- from the counter that also numbers proposals, so later proposals have higher ids
    name text NOT NULL,
    path_prefix text NOT NULL,
    allows_tokens boolean NOT NULL,
    token_id uuid CHECK (token_id IS NULL OR allows_tokens),
    predicates text[] NOT NULL,  -- empty: any predicate of the ontology
    min_confidence double precision NOT NULL CHECK (min_confidence BETWEEN 0 AND 1),
    sample_rate double precision NOT NULL CHECK (sample_rate > 0 AND sample_rate <= 1),
    person_id uuid NOT NULL,
    recorded_at timestamptz NOT NULL,
    disabled_at timestamptz,
    PRIMARY KEY (kb, id)
);

-- A proposal is evaluated by at most one policy, once.
CREATE TABLE policy_decisions (
    kb integer NOT NULL,
    proposal_id bigint NOT NULL,
    policy_id bigint NOT NULL,
    outcome text NOT NULL CHECK (outcome IN ('confirmed', 'sampled', 'deferred')),
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (kb, proposal_id)
);
CREATE INDEX ON policy_decisions (kb, policy_id);

-- Finds a reviewer's last decision without reading the tool calls in the audit log.
CREATE INDEX ON activity (kb, at) WHERE starts_with(action, 'review.');
