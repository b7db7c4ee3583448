-- Facts are computed in Python, so graph/services/repairs.py repairs the existing knowledge bases after this migration.
ALTER TABLE clocks ADD needs_repair boolean NOT NULL DEFAULT true, ADD repaired_at timestamptz;
ALTER TABLE clocks ALTER needs_repair SET DEFAULT false;

-- With LC_CTYPE=C, pg_trgm finds no trigrams in non-ASCII letters, and a database's locale cannot be changed.
-- This maps each such character to an ASCII letter or digit. An alphabet of up to 36 consecutive letters has no collision.
CREATE FUNCTION hash_to_ascii(name text) RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (
    SELECT string_agg(
        CASE WHEN ascii(letter) < 128 THEN letter
             ELSE substr('abcdefghijklmnopqrstuvwxyz0123456789', ascii(letter) % 36 + 1, 1) END, '' ORDER BY ordinal)
    FROM string_to_table(name, NULL) WITH ORDINALITY letters (letter, ordinal));

CREATE INDEX names_non_ascii_trigrams ON names USING gin (hash_to_ascii(folded) gin_trgm_ops)
WITH (gin_pending_list_limit = 256) WHERE octet_length(folded) > length(folded);

-- For query_sql. The condition is always true, and keeps the index from queries that do not filter by name.
CREATE INDEX entities_by_name ON entities (kb, name) WHERE name IS NOT NULL;

-- Size limits for query_sql. Its search path puts `asked` before pg_catalog, so these hide the built-in functions.
CREATE FUNCTION asked.check_size(byte_count bigint) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    max_bytes bigint := current_setting('hitherto.max_value_bytes');
BEGIN
    IF byte_count > max_bytes THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('a computed value exceeds the limit of %s bytes', max_bytes),
            HINT = 'Aggregate fewer rows into each value, or return them as rows.';
    END IF;
END $$;

CREATE FUNCTION asked.limit_size(value anyelement) RETURNS anyelement LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pg_column_size(value) > current_setting('hitherto.max_value_bytes')::integer THEN
        PERFORM asked.check_size(pg_column_size(value));
    END IF;
    RETURN value;
END $$;

-- The size of these results is a product of the arguments' sizes, so it is checked before they are built.
CREATE FUNCTION asked.replace(source text, pattern text, replacement text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF octet_length(replacement) > octet_length(pattern) AND pattern <> '' THEN
        PERFORM asked.check_size(
            octet_length(source) + (octet_length(replacement) - octet_length(pattern))::bigint
            * ((octet_length(source) - octet_length(pg_catalog.replace(source, pattern, ''))) / octet_length(pattern)));
    END IF;
    RETURN pg_catalog.replace(source, pattern, replacement);
END $$;

CREATE FUNCTION asked.array_to_string(items anyarray, separator text, null_text text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM asked.check_size(
        (cardinality(items) - 1)::bigint * (octet_length(separator) + coalesce(octet_length(null_text), 0)));
    RETURN asked.limit_size(pg_catalog.array_to_string(items, separator, null_text));
END $$;

CREATE FUNCTION asked.array_to_string(items anyarray, separator text) RETURNS text LANGUAGE sql STABLE
AS 'SELECT asked.array_to_string(items, separator, NULL::text)';

-- An aggregate is checked after each row.
CREATE FUNCTION asked.append_text(state text, item text, separator text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN item IS NULL THEN state WHEN state IS NULL THEN item
            ELSE asked.limit_size(state || (coalesce(separator, '') || item)) END;
CREATE AGGREGATE asked.string_agg(text, text) (SFUNC = asked.append_text, STYPE = text);

CREATE FUNCTION asked.append_element(state anyarray, item anynonarray) RETURNS anyarray LANGUAGE plpgsql STABLE
AS 'BEGIN RETURN asked.limit_size(array_append(state, item)); END';
CREATE AGGREGATE asked.array_agg(anynonarray) (SFUNC = asked.append_element, STYPE = anyarray);

CREATE FUNCTION asked.append_array(state anyarray, item anyarray) RETURNS anyarray LANGUAGE sql STABLE
AS 'SELECT asked.limit_size(array_cat(state, ARRAY[item]))';
CREATE AGGREGATE asked.array_agg(anyarray) (SFUNC = asked.append_array, STYPE = anyarray);

CREATE FUNCTION asked.append_json(state text, item anyelement) RETURNS text LANGUAGE sql STABLE
AS $$SELECT asked.append_text(state, coalesce(to_jsonb(item)::text, 'null'), ',')$$;
CREATE FUNCTION asked.parse_json_items(state text) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN ('[' || state || ']')::jsonb;
CREATE AGGREGATE asked.jsonb_agg(anyelement) (
    SFUNC = asked.append_json, STYPE = text, FINALFUNC = asked.parse_json_items);
