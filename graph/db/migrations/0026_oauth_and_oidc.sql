-- OAuth clients that registered themselves. A client identified by a metadata document has no row.
CREATE TABLE oauth_clients (
    id text PRIMARY KEY,
    name text NOT NULL,
    redirect_uris text[] NOT NULL,
    auth_method text NOT NULL CHECK (auth_method IN ('none', 'client_secret_post', 'client_secret_basic')),
    secret_digest bytea,
    address_digest bytea,  -- of the registering IP address; NULL once a user has authorized the client
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CONSTRAINT confidential_client_has_secret CHECK ((auth_method = 'none') = (secret_digest IS NULL))
);
CREATE INDEX ON oauth_clients (created_at) WHERE address_digest IS NOT NULL;

CREATE TABLE oauth_codes (
    digest bytea PRIMARY KEY,
    person_id uuid NOT NULL REFERENCES people,
    scope text NOT NULL CHECK (scope IN ('read', 'write')),
    client_id text NOT NULL,
    client_name text NOT NULL,
    redirect_uri text NOT NULL,
    is_redirect_uri_explicit boolean NOT NULL,
    code_challenge text NOT NULL,
    resource text NOT NULL,
    kb_id uuid NOT NULL REFERENCES bases (id) ON DELETE CASCADE,
    expires_at timestamptz NOT NULL,
    token_id uuid REFERENCES tokens  -- the grant that the code was exchanged for
);

-- The OAuth credentials of a row of `tokens`. The secret of that row itself is never disclosed.
CREATE TABLE oauth_grants (
    token_id uuid PRIMARY KEY REFERENCES tokens,
    client_id text NOT NULL,
    resource text NOT NULL,
    kb_id uuid NOT NULL REFERENCES bases (id) ON DELETE CASCADE,
    family_digest bytea NOT NULL UNIQUE,  -- of the prefix that all refresh tokens of the grant share
    refresh_digest bytea,
    access_digest bytea UNIQUE,
    access_expires_at timestamptz,
    previous_access_digest bytea UNIQUE,  -- stays valid for requests that are in flight during a refresh
    previous_access_expires_at timestamptz
);

CREATE TABLE oidc_identities (
    issuer text NOT NULL,
    subject text NOT NULL,
    person_id uuid NOT NULL REFERENCES people,
    is_admin_from_group boolean NOT NULL DEFAULT false,
    PRIMARY KEY (issuer, subject),
    UNIQUE (issuer, person_id)
);

-- Whether a group of the identity provider granted the role. Only such a role is changed at sign-in.
ALTER TABLE members ADD is_from_group boolean NOT NULL DEFAULT false;
