-- Each base's clock. A write transaction locks the row, so stamps increase in commit order.
CREATE TABLE clocks (
    kb integer PRIMARY KEY REFERENCES bases ON DELETE CASCADE,
    stamp timestamptz NOT NULL,  -- of the last write
    floor timestamptz NOT NULL DEFAULT '0001-01-01Z',  -- someone has read up to here, so no stamp may precede it
    terms_stamp timestamptz,  -- of the last change to the ontology
    last_id bigint NOT NULL DEFAULT 0,
    -- Record times may be supplied only by the transaction that creates the base.
    created_in xid8 NOT NULL DEFAULT pg_current_xact_id(),
    backdated_to timestamptz
);

-- Who made each write. Any row's author is found by joining its record time to `stamp`.
CREATE TABLE writes (
    kb integer NOT NULL REFERENCES bases ON DELETE CASCADE,
    stamp timestamptz NOT NULL,
    person_id uuid REFERENCES people,  -- NULL: an operator
    token_id uuid REFERENCES tokens,
    action text NOT NULL,
    reason text,
    PRIMARY KEY (kb, stamp)
);

-- The two filters, written once. Postgres inlines them, so they cost nothing. IS TRUE keeps the planner from
-- answering `held` out of an index on record time, which would walk all of the past to find one row.
CREATE FUNCTION held(recorded_at timestamptz, invalidated_at timestamptz, as_of timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (recorded_at <= as_of AND (invalidated_at IS NULL OR invalidated_at > as_of)) IS TRUE;

CREATE FUNCTION holds_at(holds tstzrange, at tstzrange) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN at IS NULL OR holds && at;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Set only inside the erase function.
    IF current_setting('hitherto.erasing', true) = 'on' AND TG_OP <> 'TRUNCATE' THEN
        RETURN NEW;
    END IF;
    RAISE integrity_constraint_violation USING
        MESSAGE = format('%s is append-only: a row can be closed once, and nothing else', TG_TABLE_NAME),
        CONSTRAINT = 'append_only';
END $$;

-- Makes a table part of the ledger:
--   * a row is added, or closed once (`invalidated_at` and `closed_as`), and only at its base's current stamp;
--   * each column in `refers`, a map from column to table, names a row of the same base.
-- References are checked once a statement. Foreign keys would fire once a row, at several times the cost of
-- an import, and cannot point at tables such as `entities` that hold several versions of one id.
CREATE PROCEDURE keep_history(relation text, refers jsonb DEFAULT '{}') LANGUAGE plpgsql AS $outer$
DECLARE
    fixed text := (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
        WHERE attrelid = relation::regclass AND attnum > 0 AND attname NOT IN ('invalidated_at', 'closed_as')
    );
    closable boolean := EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = relation::regclass AND attname = 'invalidated_at'
    );
    bounds text := (
        SELECT string_agg(format(', min(%1$I) AS first_%1$s, max(%1$I) AS last_%1$s', key), '')
        FROM jsonb_each_text(refers)
    );
    -- One write gives out ids in a run, and reading a whole run costs a tenth of looking for each id in it.
    -- Asking for an order keeps the plan on the key. While a table is small, any index on `kb` looks as good.
    in_this_base text := (
        SELECT string_agg(format($$
            found_all := n.first_%1$s IS NULL;
            IF n.last_%1$s - n.first_%1$s < 8 * n.count THEN
                SELECT count(DISTINCT id) > n.last_%1$s - n.first_%1$s INTO found_all FROM (
                    SELECT id FROM %2$I WHERE kb = n.kb AND id BETWEEN n.first_%1$s AND n.last_%1$s ORDER BY id) r;
            END IF;
            IF NOT found_all THEN
                PERFORM FROM (SELECT DISTINCT %1$I AS id FROM changed WHERE %1$I IS NOT NULL ORDER BY id) c WHERE (
                    SELECT true FROM %2$I r WHERE r.kb = n.kb AND r.id BETWEEN c.id AND c.id ORDER BY r.id LIMIT 1
                ) IS NULL;
                IF FOUND THEN
                    RAISE foreign_key_violation USING
                        MESSAGE = '%1$s names no row of %2$s in this base', CONSTRAINT = 'in_this_base';
                END IF;
            END IF;$$, key, value), '')
        FROM jsonb_each_text(refers)
    );
    closed_once text := $$
        IF EXISTS (SELECT FROM was WHERE invalidated_at IS NOT NULL) THEN
            RAISE integrity_constraint_violation USING
                MESSAGE = format('a row of %s can be closed only once', TG_TABLE_NAME), CONSTRAINT = 'append_only';
        END IF;$$;
    after_each_statement text := $$
        CREATE FUNCTION %1$s_%2$s() RETURNS trigger LANGUAGE plpgsql AS $body$
        DECLARE
            n record;
            found_all boolean;
        BEGIN
            SELECT count(*), min(kb) AS kb, max(kb) AS last_kb, count(%3$I) AS stamped, min(%3$I) AS stamp,
                   max(%3$I) AS last_stamp %4$s INTO n FROM changed;
            IF n.kb <> n.last_kb THEN
                RAISE integrity_constraint_violation USING
                    MESSAGE = 'a statement writes to one base', CONSTRAINT = 'in_this_base';
            END IF;
            IF n.count > 0 AND (n.count = n.stamped AND n.stamp = n.last_stamp
                AND n.stamp = (SELECT stamp FROM clocks WHERE kb = n.kb)
                OR current_setting('hitherto.erasing', true) = 'on') IS NOT TRUE
            THEN
                RAISE integrity_constraint_violation USING
                    MESSAGE = 'a record time must be its base''s current stamp', CONSTRAINT = 'on_the_clock';
            END IF;
            %5$s
            RETURN NULL;
        END $body$;
        CREATE TRIGGER check_%2$s AFTER %2$s ON %1$I REFERENCING NEW TABLE AS changed %6$s
        EXECUTE FUNCTION %1$s_%2$s()$$;
BEGIN
    EXECUTE format(
        'CREATE TRIGGER append_only BEFORE UPDATE OF %s OR DELETE OR TRUNCATE ON %I EXECUTE FUNCTION refuse_change()',
        fixed, relation);
    EXECUTE format(after_each_statement, relation, 'insert', 'recorded_at', bounds, in_this_base, '');
    -- After one large import nearly all rows share a stamp and a document. The next one asked for is still rare.
    EXECUTE (
        SELECT format('ALTER TABLE %I ', relation)
            || string_agg(format('ALTER %I SET (n_distinct = -0.1)', attname), ', ')
        FROM pg_attribute
        WHERE attrelid = relation::regclass AND attname IN ('recorded_at', 'invalidated_at', 'document_id'));
    IF closable THEN
        EXECUTE format(after_each_statement, relation, 'update', 'invalidated_at', '', closed_once, 'OLD TABLE AS was');
    END IF;
END $outer$;
