-- What agents' SQL can see. Its login is made at run time (graph/query/sql/login.py), since no dump carries one.

-- The base and times that a connection of that login may read. Only the owner writes here. A setting would not do,
-- as a SELECT can change one. The last six columns are the starts of public ids.
CREATE UNLOGGED TABLE sql_sessions (
    pid integer PRIMARY KEY,
    base integer NOT NULL,
    as_of timestamptz NOT NULL,
    at tstzrange,
    entity text NOT NULL,
    fact text NOT NULL,
    derived text NOT NULL,
    rule text NOT NULL,
    document text NOT NULL,
    proposal text NOT NULL
);

CREATE SCHEMA asked;
CREATE VIEW asked.session WITH (security_barrier) AS SELECT * FROM sql_sessions WHERE pid = pg_backend_pid();

-- A connection runs one query, after its row is written, so this is constant for it. Saying so lets the planner
-- see the base and the times.
CREATE FUNCTION asker() RETURNS asked.session LANGUAGE sql IMMUTABLE RETURN (SELECT s FROM asked.session s);

CREATE FUNCTION public_id(prefix text, number bigint) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN prefix || lpad(to_hex(number), 12, '0');

CREATE FUNCTION shown(kb integer, recorded_at timestamptz, invalidated_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN kb = (asker()).base AND held(recorded_at, invalidated_at, (asker()).as_of);

-- A function runs with its caller's rights, so these views cannot use entity_at() or quarantined().
CREATE VIEW sql_quarantined AS SELECT id FROM tokens WHERE quarantined_at IS NOT NULL;

CREATE VIEW asked.entities WITH (security_barrier) AS
SELECT public_id((asker()).entity, e.id) AS id, e.name, e.class_key AS type, e.disambiguator
FROM entities e
WHERE shown(e.kb, e.recorded_at, e.invalidated_at) AND e.canonical IS NULL AND NOT e.retired;

CREATE VIEW asked.names WITH (security_barrier) AS
SELECT public_id((asker()).entity, coalesce(e.canonical, e.id)) AS entity_id, n.name,
       n.id_source IS NOT NULL AS external
FROM names n
JOIN entities e ON e.id = n.entity_id AND shown(e.kb, e.recorded_at, e.invalidated_at)
WHERE shown(n.kb, n.recorded_at, n.invalidated_at) AND NOT e.retired;

CREATE VIEW asked.facts WITH (security_barrier) AS
SELECT public_id((asker()).fact, f.id) AS id, public_id((asker()).entity, f.subject) AS subject_id, a.name AS subject,
       a.class_key AS subject_type, f.predicate, public_id((asker()).entity, f.object) AS object_id, b.name AS object,
       b.class_key AS object_type, f.value, CASE f.datatype WHEN 'number' THEN f.value::numeric END AS number, f.unit,
       CASE WHEN f.qualifiers IS NOT NULL THEN (
           SELECT jsonb_object_agg(key, q.value -> 0) FROM jsonb_each(f.qualifiers) q)
       END AS qualifiers,
       CASE WHEN f.qualifiers IS NOT NULL THEN (
           SELECT jsonb_object_agg(key, q.value -> 2) FROM jsonb_each(f.qualifiers) q WHERE q.value ->> 2 IS NOT NULL)
       END AS qualifier_units,
       f.valid_from, f.valid_to, lower(f.holds) AS holds_from, upper(f.holds) AS holds_to, isempty(f.holds) AS undated,
       f.confidence, f.recorded_at
FROM facts f
JOIN entities a ON a.id = f.subject AND shown(a.kb, a.recorded_at, a.invalidated_at)
LEFT JOIN entities b ON b.id = f.object AND shown(b.kb, b.recorded_at, b.invalidated_at)
WHERE shown(f.kb, f.recorded_at, f.invalidated_at) AND holds_at(f.holds, (asker()).at);

CREATE VIEW asked.derived_facts WITH (security_barrier) AS
SELECT public_id((asker()).derived, d.id) AS id, public_id((asker()).entity, d.subject) AS subject_id,
       a.name AS subject, d.predicate, public_id((asker()).entity, d.object) AS object_id, b.name AS object, d.value,
       CASE d.datatype WHEN 'number' THEN d.value::numeric END AS number, d.unit, d.valid_from, d.valid_to,
       lower(d.holds) AS holds_from, upper(d.holds) AS holds_to, d.confidence,
       public_id((asker()).rule, d.rule_id) AS rule_id,
       (SELECT name FROM rules r WHERE r.kb = d.kb AND r.id = d.rule_id AND r.version = d.rule_version) AS rule
FROM derivations d
JOIN entities a ON a.id = d.subject AND shown(a.kb, a.recorded_at, a.invalidated_at)
LEFT JOIN entities b ON b.id = d.object AND shown(b.kb, b.recorded_at, b.invalidated_at)
WHERE shown(d.kb, d.recorded_at, d.invalidated_at) AND holds_at(d.holds, (asker()).at);

CREATE VIEW asked.evidence WITH (security_barrier) AS
SELECT public_id((asker()).fact, e.fact_id) AS fact_id, public_id((asker()).document, e.document_id) AS document_id,
       (SELECT o.quote WHERE NOT EXISTS (
            SELECT FROM documents d WHERE d.kb = o.kb AND d.id = o.document_id AND d.version = o.version
            AND d.token_id IN (TABLE sql_quarantined))) AS quote,
       o.line AS row_number, o.dated, public_id((asker()).proposal, o.proposal_id) AS proposal_id,
       (SELECT email FROM writes w JOIN people p ON p.id = w.person_id WHERE w.kb = o.kb AND w.stamp = o.recorded_at)
       AS person, o.recorded_at
FROM evidence e
JOIN observations o ON o.kb = e.kb AND o.id = e.observation_id
WHERE shown(e.kb, e.recorded_at, e.invalidated_at);

CREATE VIEW asked.documents WITH (security_barrier) AS
SELECT public_id((asker()).document, d.id) AS id, d.kind, d.path, d.category, d.dated, d.version,
       (SELECT email FROM people WHERE id = d.person_id) AS person,
       (SELECT name FROM tokens WHERE id = d.token_id) AS agent, d.recorded_at
FROM documents d
WHERE shown(d.kb, d.recorded_at, d.invalidated_at) AND (d.token_id IN (TABLE sql_quarantined)) IS NOT TRUE;

CREATE VIEW asked.proposals WITH (security_barrier) AS
SELECT public_id((asker()).proposal, p.id) AS id, p.status, p.action, p.subject_name AS subject, p.predicate,
       p.object_name AS object, p.valid_from, p.valid_to, p.confidence,
       public_id((asker()).document, q.document_id) AS document_id, q.sentence, p.recorded_at
FROM proposals p,
LATERAL (
    SELECT document_id, sentence FROM quotes WHERE kb = p.kb AND proposal_id = p.id AND recorded_at <= (asker()).as_of
    AND (token_id IN (TABLE sql_quarantined)) IS NOT TRUE ORDER BY document_id, version, start LIMIT 1) q
WHERE shown(p.kb, p.recorded_at, p.invalidated_at);

CREATE VIEW asked.conflicts WITH (security_barrier) AS
SELECT public_id((asker()).fact, c.prior_id) AS prior_id, public_id((asker()).fact, c.incoming_id) AS incoming_id,
       c.reason, c.status, c.recorded_at
FROM conflicts c
WHERE shown(c.kb, c.recorded_at, c.invalidated_at);

CREATE VIEW asked.predicates WITH (security_barrier) AS
SELECT t.key, t.definition ->> 'label' AS label, coalesce(t.definition ->> 'temporal', 'state') AS temporal,
       t.definition ->> 'datatype' AS datatype
FROM terms t
WHERE shown(t.kb, t.recorded_at, t.invalidated_at) AND t.kind = 'predicate';

-- The query comes as a parameter and becomes a cursor. So it is one statement, and the login's other connections,
-- which serve other bases, cannot read it in pg_stat_activity.
CREATE FUNCTION asked.open_answer(query text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    answer refcursor := 'answer';
BEGIN
    OPEN answer NO SCROLL FOR EXECUTE query;
END $$;

-- The cursor's rows, and then a NULL if a limit cut them short. What is too large never leaves the database.
CREATE FUNCTION asked.read_answer(most_rows integer, most_bytes integer) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    answer refcursor := 'answer';
    fetched record;
    line text;
BEGIN
    LOOP
        FETCH answer INTO fetched;
        EXIT WHEN NOT FOUND;
        line := row_to_json(fetched);
        most_rows := most_rows - 1;
        most_bytes := most_bytes - octet_length(line);
        IF least(most_rows, most_bytes) < 0 THEN
            RETURN NEXT NULL;
            EXIT;
        END IF;
        RETURN NEXT line;
    END LOOP;
END $$;
