-- Names are no longer unique on the server: refusing one revealed another user's knowledge base.
DROP INDEX bases_name_taken;

-- Gives an invited address an id, for the audit log, which contains no text.
CREATE TABLE invitees (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    email text NOT NULL
);

CREATE TABLE webhooks (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    url text NOT NULL,
    secret text NOT NULL,  -- not a digest, because it signs each request
    events text[] NOT NULL,
    format text NOT NULL CHECK (format IN ('standard', 'slack')),
    enabled boolean NOT NULL DEFAULT true,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON webhooks (kb);

-- The outbox and the delivery log. `data` contains ids and counts, never user-supplied text.
CREATE TABLE webhook_deliveries (
    kb integer NOT NULL,
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),  -- the `webhook-id` header
    webhook_id uuid NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event text NOT NULL,
    data jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'delivered', 'failed')),
    next_attempt_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    attempt_count integer NOT NULL DEFAULT 0,
    attempts jsonb NOT NULL DEFAULT '[]'  -- the time and result of each attempt
);
CREATE INDEX ON webhook_deliveries (webhook_id, created_at);
CREATE INDEX ON webhook_deliveries (webhook_id, next_attempt_at) WHERE status = 'pending';
CREATE INDEX ON webhook_deliveries (created_at) WHERE status <> 'pending';
CREATE INDEX ON webhook_deliveries (webhook_id, created_at) WHERE event = 'proposals.pending';
CREATE UNIQUE INDEX one_open_digest ON webhook_deliveries (webhook_id)
    WHERE event = 'proposals.pending' AND attempt_count = 0;
