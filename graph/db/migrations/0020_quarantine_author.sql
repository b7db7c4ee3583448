-- Who set a token's quarantine. NULL: an operator, or unknown. Only the owner's own quarantine is theirs to lift.
ALTER TABLE tokens ADD quarantined_by uuid REFERENCES people;

UPDATE tokens t SET quarantined_by = (
    SELECT person_id FROM activity
    WHERE action = 'token.quarantine' AND detail ->> 'token' = t.id::text AND at >= t.quarantined_at
    ORDER BY at DESC LIMIT 1)
WHERE quarantined_at IS NOT NULL;
