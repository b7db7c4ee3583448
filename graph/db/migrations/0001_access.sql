CREATE EXTENSION IF NOT EXISTS pg_trgm;
CREATE EXTENSION IF NOT EXISTS vector;

-- One row: what all servers of a deployment share.
CREATE TABLE deployment (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    secret bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
);
INSERT INTO deployment DEFAULT VALUES;

CREATE TABLE people (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    email text NOT NULL CONSTRAINT people_email_taken UNIQUE,
    name text NOT NULL,
    password_hash text NOT NULL,
    admin boolean NOT NULL DEFAULT false,
    active boolean NOT NULL DEFAULT true,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE bases (
    kb integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
    name text NOT NULL,
    own_name text,  -- the entity that "we" means
    created_at timestamptz NOT NULL
);
CREATE UNIQUE INDEX bases_name_taken ON bases (lower(name));

CREATE TABLE members (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    person_id uuid NOT NULL REFERENCES people,
    role text NOT NULL CHECK (role IN ('viewer', 'editor', 'admin')),
    PRIMARY KEY (kb, person_id)
);
CREATE INDEX ON members (person_id);

CREATE TABLE tokens (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    person_id uuid NOT NULL REFERENCES people,
    name text NOT NULL,
    digest bytea NOT NULL UNIQUE,
    scope text NOT NULL CHECK (scope IN ('read', 'write')),
    bases uuid[],  -- NULL: all that its owner can open. Deleting a listed base must never widen it.
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz,
    quarantined_at timestamptz
);
CREATE INDEX ON tokens (person_id);

-- Holds no text of users, only ids and counts, so that erasure need not touch it.
-- It has no foreign keys: each would lock a shared row on every tool call.
CREATE TABLE activity (
    kb integer NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    person_id uuid,  -- NULL: an operator, at the command line
    token_id uuid,
    action text NOT NULL,
    outcome text NOT NULL CHECK (outcome IN ('ok', 'error', 'refused')),
    detail jsonb,
    PRIMARY KEY (kb, id)
);
CREATE INDEX ON activity (token_id, at) WHERE token_id IS NOT NULL;
