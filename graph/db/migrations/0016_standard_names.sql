-- Names only. No row changes.
ALTER FUNCTION held RENAME TO visible_at;
ALTER TABLE meetings RENAME TO duplicate_candidates;
ALTER TABLE name_keys RENAME TO blocking_keys;
ALTER TABLE unkeyed RENAME TO blocking_queue;
ALTER TABLE kept_apart RENAME TO distinct_pairs;
ALTER TABLE rules RENAME COLUMN most TO max_conclusions;

-- This function's body is stored as text, so it does not follow the rename.
CREATE OR REPLACE FUNCTION edges(base integer, entity bigint, as_of timestamptz)
RETURNS TABLE (id bigint, other bigint, outgoing boolean, predicate text, holds tstzrange, valid_from text)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT id, other, outgoing, predicate, holds, valid_from FROM (
        SELECT *, subject AS near, object AS other, true AS outgoing FROM facts
        UNION ALL SELECT *, object, subject, false FROM facts) f
    WHERE kb = base AND near = entity AND (outgoing OR other <> entity)
      AND visible_at(recorded_at, invalidated_at, as_of)
$$;
