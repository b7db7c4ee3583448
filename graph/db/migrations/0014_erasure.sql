-- What each erasure removed (`gone`) or rewrote, by kind and number alone, so that copies of the base can follow.
CREATE TABLE tombstones (
    kb integer NOT NULL,
    stamp timestamptz NOT NULL,
    kind text NOT NULL,
    id bigint NOT NULL,
    gone boolean NOT NULL,
    PRIMARY KEY (kb, stamp, kind, id)
);

-- A write has no number but its stamp, in microseconds.
CREATE FUNCTION number_of(stamp timestamptz) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN extract(epoch FROM stamp - '1970-01-01Z') * 1000000;

CREATE FUNCTION stamp_of(number bigint) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz '1970-01-01Z' + (number || ' microseconds')::interval;

CREATE INDEX ON observations (kb, replaces) WHERE replaces IS NOT NULL;

-- The one way past the append-only rule: remove rows of one base (with NULL, all of them) from a table, and put
-- `replacements`, an array of whole rows, in their place.
CREATE FUNCTION erase(base integer, relation regclass, doomed tid[], replacements jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Not a SET clause, which only a superuser may give for a setting of our own.
    PERFORM set_config('hitherto.erasing', 'on', true);
    IF doomed IS NULL THEN
        EXECUTE format('DELETE FROM %s WHERE kb = $1', relation) USING base;
    ELSE
        EXECUTE format('DELETE FROM %s WHERE ctid = ANY($2) AND kb + 0 = $1', relation) USING base, doomed;
    END IF;
    IF replacements IS NOT NULL THEN
        EXECUTE format(
            'INSERT INTO %1$s SELECT * FROM jsonb_populate_recordset(NULL::%1$s, $2) WHERE kb = $1', relation
        ) USING base, replacements;
    END IF;
    PERFORM set_config('hitherto.erasing', 'off', true);
END $$;
REVOKE EXECUTE ON FUNCTION erase FROM PUBLIC;
