-- Secrets are stored as digests, so that a backup signs nobody in.
CREATE TABLE sessions (
    digest bytea PRIMARY KEY,
    person_id uuid NOT NULL REFERENCES people,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON sessions (person_id);

-- A link that works once: to make the first account, to accept an invitation, or to choose a new password.
CREATE TABLE links (
    digest bytea PRIMARY KEY,
    purpose text NOT NULL CHECK (purpose IN ('first', 'invitation', 'reset')),
    email text,
    kb integer REFERENCES bases ON DELETE CASCADE,  -- of an invitation: the base to join, and the role there
    role text,
    issued_by uuid REFERENCES people,
    expires_at timestamptz NOT NULL,
    CONSTRAINT addressed CHECK ((purpose = 'first') = (email IS NULL))
);

CREATE TABLE sign_in_attempts (
    digest bytea PRIMARY KEY,  -- of what is counted: an account, a network address, or the two together
    attempts integer NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON sign_in_attempts (expires_at);
