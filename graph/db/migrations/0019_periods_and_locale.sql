-- A stored time may now be a named period: '2024-Q1', '2024-H1', '2024-W11' or '2024-summer'. No stored row changes.

-- Of all stored times, only a named period has a letter after the year and its hyphen.
CREATE FUNCTION named_period(stored text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN ascii(substr(stored, 6)) >= ascii('A') AND stored <> 'unknown' THEN stored END;

CREATE FUNCTION period_prefix(period text, is_end boolean) RETURNS text LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    name text := substr(period, 6);
    month_count integer := CASE left(name, 1) WHEN 'H' THEN 6 ELSE 3 END;
    first_month integer;
BEGIN
    IF left(name, 1) = 'W' THEN
        RETURN to_char((to_date(period, 'IYYY-"W"IW') + 6 * is_end::integer)::timestamp, 'YYYY-MM-DD');
    END IF;
    first_month := 3 * array_position(ARRAY['spring', 'summer', 'autumn', 'winter'], name);
    IF first_month IS NULL THEN
        first_month := (right(name, 1)::integer - 1) * month_count + 1;
    END IF;
    RETURN to_char(make_date(left(period, 4)::integer, first_month, 1)
                   + make_interval(months => (month_count - 1) * is_end::integer), 'YYYY-MM');
END $$;

-- The ISO prefix of a stored time, which sorts chronologically as text. Equivalent to TimeValue.to_iso_prefix.
CREATE FUNCTION time_prefix(stored text, is_end boolean) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN named_period(stored) IS NULL THEN stored ELSE period_prefix(stored, is_end) END;

CREATE OR REPLACE VIEW asked.facts WITH (security_barrier) AS
SELECT public_id((asker()).fact, f.id) AS id, public_id((asker()).entity, f.subject) AS subject_id, a.name AS subject,
       a.class_key AS subject_type, f.predicate, public_id((asker()).entity, f.object) AS object_id, b.name AS object,
       b.class_key AS object_type, f.value, CASE f.datatype WHEN 'number' THEN f.value::numeric END AS number, f.unit,
       CASE WHEN f.qualifiers IS NOT NULL THEN (
           SELECT jsonb_object_agg(key, q.value -> 0) FROM jsonb_each(f.qualifiers) q)
       END AS qualifiers,
       CASE WHEN f.qualifiers IS NOT NULL THEN (
           SELECT jsonb_object_agg(key, q.value -> 2) FROM jsonb_each(f.qualifiers) q WHERE q.value ->> 2 IS NOT NULL)
       END AS qualifier_units,
       time_prefix(f.valid_from, false) AS valid_from, time_prefix(f.valid_to, true) AS valid_to,
       lower(f.holds) AS holds_from, upper(f.holds) AS holds_to, isempty(f.holds) AS undated,
       f.confidence, f.recorded_at,
       named_period(f.valid_from) AS valid_from_period, named_period(f.valid_to) AS valid_to_period
FROM facts f
JOIN entities a ON a.id = f.subject AND shown(a.kb, a.recorded_at, a.invalidated_at)
LEFT JOIN entities b ON b.id = f.object AND shown(b.kb, b.recorded_at, b.invalidated_at)
WHERE shown(f.kb, f.recorded_at, f.invalidated_at) AND holds_at(f.holds, (asker()).at);

CREATE OR REPLACE VIEW asked.derived_facts WITH (security_barrier) AS
SELECT public_id((asker()).derived, d.id) AS id, public_id((asker()).entity, d.subject) AS subject_id,
       a.name AS subject, d.predicate, public_id((asker()).entity, d.object) AS object_id, b.name AS object, d.value,
       CASE d.datatype WHEN 'number' THEN d.value::numeric END AS number, d.unit,
       time_prefix(d.valid_from, false) AS valid_from, time_prefix(d.valid_to, true) AS valid_to,
       lower(d.holds) AS holds_from, upper(d.holds) AS holds_to, d.confidence,
       public_id((asker()).rule, d.rule_id) AS rule_id,
       (SELECT name FROM rules r WHERE r.kb = d.kb AND r.id = d.rule_id AND r.version = d.rule_version) AS rule,
       named_period(d.valid_from) AS valid_from_period, named_period(d.valid_to) AS valid_to_period
FROM derivations d
JOIN entities a ON a.id = d.subject AND shown(a.kb, a.recorded_at, a.invalidated_at)
LEFT JOIN entities b ON b.id = d.object AND shown(b.kb, b.recorded_at, b.invalidated_at)
WHERE shown(d.kb, d.recorded_at, d.invalidated_at) AND holds_at(d.holds, (asker()).at);

CREATE OR REPLACE VIEW asked.proposals WITH (security_barrier) AS
SELECT public_id((asker()).proposal, p.id) AS id, p.status, p.action, p.subject_name AS subject, p.predicate,
       p.object_name AS object,
       time_prefix(p.valid_from, false) AS valid_from, time_prefix(p.valid_to, true) AS valid_to,
       p.confidence,
       public_id((asker()).document, q.document_id) AS document_id, q.sentence, p.recorded_at,
       named_period(p.valid_from) AS valid_from_period, named_period(p.valid_to) AS valid_to_period
FROM proposals p,
LATERAL (
    SELECT document_id, sentence FROM quotes WHERE kb = p.kb AND proposal_id = p.id AND recorded_at <= (asker()).as_of
    AND (token_id IN (TABLE sql_quarantined)) IS NOT TRUE ORDER BY document_id, version, start LIMIT 1) q
WHERE shown(p.kb, p.recorded_at, p.invalidated_at);

ALTER TABLE bases
    ADD time_zone text NOT NULL DEFAULT 'UTC',
    ADD date_order text CHECK (date_order IN ('dmy', 'mdy')),
    ADD dollar_currency text NOT NULL DEFAULT 'USD';  -- what a bare $ stands for

-- The offset in which `dated` was written. It determines the day from which "yesterday" counts.
ALTER TABLE documents ADD utc_offset interval;
CREATE TRIGGER utc_offset_append_only BEFORE UPDATE OF utc_offset ON documents EXECUTE FUNCTION refuse_change();

-- [action, valid_from, valid_to, value] with the dates read day first, until a reviewer selects the date order.
ALTER TABLE proposals ADD day_first_interpretation jsonb;
CREATE TRIGGER day_first_interpretation_append_only BEFORE UPDATE OF day_first_interpretation ON proposals
EXECUTE FUNCTION refuse_change();
