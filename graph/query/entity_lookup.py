"""Entity lookup by name, alias or id at a transaction time."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, LiteralString, NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import OSA

from graph.errors import InvalidInputError, NotFoundError
from graph.ledger.entities import Entity
from graph.model.ids import UUID_PATTERN, make_not_found_error
from graph.model.own_entity import resolve_own_pronoun
from graph.query.snapshot import Snapshot
from graph.text import MAX_NAME_LENGTH, fold_text

_MAX_CANDIDATES = 50
_MAX_CANDIDATES_PER_WORD = 200
_MAX_EDIT_EXPANSION_CHARS = 12
_UNICODE_BLOCK_SIZE = 128
_LIKE_ESCAPES = str.maketrans({"\\": r"\\", "%": r"\%", "_": r"\_"})

ENTITY_COLUMNS_SQL: LiteralString = "e.id, e.name, e.class_key, e.disambiguator, e.merged_into, e.canonical, e.retired"
"""The fields of `Entity`, from the alias `e`."""


def build_canonical_entity_sql(id_sql: LiteralString) -> LiteralString:
    """Return FROM items in which `e` is the entity with the id `id_sql`, or the entity that it is merged into."""
    return f"""
        entity_at(%(kb)s, {id_sql}, %(as_of)s) named,
        entity_at(%(kb)s, coalesce(named.canonical, named.id), %(as_of)s) e"""


# Joins the alias `n`, a row of `names`, to its canonical entity `e`.
_CANONICAL_ENTITY_JOIN_SQL: LiteralString = f"{build_canonical_entity_sql('n.entity_id')} WHERE NOT e.retired"
_VISIBLE_NAMES_SQL: LiteralString = """
    SELECT entity_id, folded, id_source FROM names
    WHERE kb = %(kb)s AND visible_at(recorded_at, invalidated_at, %(as_of)s)
"""
_NAME_WORDS_SQL: LiteralString = "string_to_array(folded, ' ')"
_QUERY_WORDS_SQL: LiteralString = "string_to_array(%(name)s, ' ')"
# In a database with the C locale, pg_trgm ignores non-ASCII letters, so such names are also indexed in an ASCII form.
IS_NON_ASCII_SQL: LiteralString = "octet_length(folded) > length(folded)"
_ASCII_LIKE_SQL: LiteralString = "folded LIKE %(first)s AND folded LIKE %(second)s"
_NON_ASCII_LIKE_SQL: LiteralString = f"""{IS_NON_ASCII_SQL}
    AND hash_to_ascii(folded) LIKE hash_to_ascii(%(first)s) AND hash_to_ascii(folded) LIKE hash_to_ascii(%(second)s)"""


@dataclass(frozen=True, slots=True)
class EntityMatch:
    entity: Entity
    fact_count: int
    is_exact: bool
    """Whether the query equals one of the entity's names, aliases or external ids."""


@dataclass(frozen=True, slots=True)
class EntityName:
    name: str
    id_source: str | None
    entity_id: int
    """The entity that owns the name, which may have been merged into the requested one."""


class _NameMatch(NamedTuple):
    folded_name: str
    entity: Entity


def get_entity(snapshot: Snapshot, entity_id: int) -> Entity:
    """Return the canonical entity for `entity_id`, following merges."""
    query = f"SELECT {ENTITY_COLUMNS_SQL} FROM {build_canonical_entity_sql('%(id)s')}"
    entities = snapshot.fetch_rows(query, Entity, id=entity_id)
    if not entities:
        raise make_not_found_error("entity")
    return entities[0]


def get_entities(snapshot: Snapshot, entity_ids: Collection[int]) -> dict[int, Entity]:
    """Return the entities by id as of the snapshot, without following merges."""
    if not entity_ids:
        return {}
    query = f"SELECT {ENTITY_COLUMNS_SQL} FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, %(as_of)s) e"
    return {entity.id: entity for entity in snapshot.fetch_rows(query, Entity, ids=list(entity_ids))}


def resolve_entity(snapshot: Snapshot, reference: str) -> Entity:
    """Return the unique entity whose id, name, alias or external id is `reference`."""
    reference = reference.strip()
    uuid_match = UUID_PATTERN.fullmatch(reference)
    if uuid_match and reference.lower().startswith(snapshot.ids.prefixes["entity"]):
        return get_entity(snapshot, snapshot.ids.decode("entity", reference))
    reference = _resolve_pronoun(snapshot, reference)
    folded_name = _validate_and_fold_name(reference)
    query = f"""
        SELECT DISTINCT {ENTITY_COLUMNS_SQL}
        FROM ({_VISIBLE_NAMES_SQL} AND folded = %(name)s) n, {_CANONICAL_ENTITY_JOIN_SQL}"""
    entities = snapshot.fetch_rows(query, Entity, name=folded_name)
    best_matches = (
        [entity for entity in entities if entity.name == reference]
        or [entity for entity in entities if fold_text(entity.name) == folded_name]
        or entities
    )
    if len(best_matches) == 1:
        return best_matches[0]
    if best_matches:
        match_descriptions = "; ".join(_describe_entity(snapshot, entity) for entity in best_matches[:10])
        raise InvalidInputError(
            f"{len(best_matches)} entities are called {reference!r}. Specify one by id: {match_descriptions}."
        )
    if uuid_match:
        raise make_not_found_error("entity")
    suggestions = "; ".join(
        _describe_entity(snapshot, match.entity) for match in search_entities(snapshot, reference, 5)
    )
    raise NotFoundError(f"No entity is called {reference!r}." + (f" Near names: {suggestions}." if suggestions else ""))


def search_entities(snapshot: Snapshot, query: str, limit: int = 10) -> list[EntityMatch]:
    """Search entities by full or partial name, best first, tolerating differences in case and accents, and one typo."""
    folded_name = _validate_and_fold_name(_resolve_pronoun(snapshot, query))
    matches = (
        _find_substring_matches(snapshot, folded_name, max(limit, _MAX_CANDIDATES))
        or _find_single_edit_matches(snapshot, folded_name)
        or _find_trigram_matches(snapshot, folded_name)
    )
    ranks: dict[Entity, tuple[bool, bool, float, int]] = {}
    for matched_name, entity in matches:
        is_word_match = f" {folded_name} " in f" {matched_name} "
        rank = (matched_name != folded_name, not is_word_match, -fuzz.ratio(folded_name, matched_name), entity.id)
        ranks[entity] = min(rank, ranks.get(entity, rank))
    top_entities = sorted(ranks, key=ranks.__getitem__)[:limit]
    counts = count_facts_by_entity(snapshot, [entity.id for entity in top_entities])
    top_entities.sort(key=lambda entity: (ranks[entity][:2], -counts[entity.id]))
    return [EntityMatch(entity, counts[entity.id], not ranks[entity][0]) for entity in top_entities]


def count_facts_by_entity(snapshot: Snapshot, entity_ids: list[int]) -> dict[int, int]:
    query = "SELECT n, (SELECT count(*) FROM edges(%(kb)s, n, %(as_of)s)) FROM unnest(%(ids)s::bigint[]) n"
    return dict(snapshot.fetch_rows(query, ids=entity_ids)) if entity_ids else {}


def list_entity_names(snapshot: Snapshot, entity_id: int) -> list[EntityName]:
    """List the names, aliases and external ids of `entity_id` and of the entities merged into it."""
    return snapshot.fetch_rows(
        """
        SELECT n.* FROM (
            SELECT %(id)s::bigint UNION ALL
            SELECT id FROM entities WHERE kb = %(kb)s AND canonical = %(id)s
            AND visible_at(recorded_at, invalidated_at, %(as_of)s)
        ) member (id), LATERAL (
            SELECT name, id_source, entity_id FROM names WHERE kb = %(kb)s AND entity_id = member.id
            AND visible_at(recorded_at, invalidated_at, %(as_of)s) ORDER BY recorded_at, name) n
        """,
        EntityName,
        id=entity_id,
    )


def _resolve_pronoun(snapshot: Snapshot, name: str) -> str:
    """Replace "we" with the name of the knowledge base's own entity, unless an entity has exactly the name `name`."""
    knowledge_base = snapshot.auth.knowledge_base
    if resolve_own_pronoun(name, knowledge_base.own_entity) == name:
        return name
    query = f"SELECT e.name FROM ({_VISIBLE_NAMES_SQL} AND folded = %(name)s) n, {_CANONICAL_ENTITY_JOIN_SQL}"
    if name in snapshot.fetch_rows(query, str, name=fold_text(name)):
        return name
    # A snapshot from before the own name was set has the entity under the knowledge base's name.
    for own_name in (knowledge_base.own_entity, knowledge_base.name):
        if snapshot.fetch_rows(query, name=fold_text(own_name)):
            return own_name
    return knowledge_base.own_entity


def _validate_and_fold_name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInputError(f"The name has {len(name):,} characters; the limit is {MAX_NAME_LENGTH}.")
    if folded_name := fold_text(name):
        return folded_name
    raise InvalidInputError("The name is empty.")


def _find_substring_matches(snapshot: Snapshot, folded_name: str, limit: int) -> list[_NameMatch]:
    """Return names that start with the query, then names that contain all of its words in any order.

    Substring matching slows down as names are added, so it is skipped if a name contains a multi-word query as complete
    words.
    """
    words = sorted(folded_name.split(), key=len, reverse=True)
    patterns = ["%" + word.translate(_LIKE_ESCAPES) + "%" for word in words]
    if len(words[0]) < 3 and words[0].isascii() and words[0].isalnum():
        patterns[0] = f"% {words[0]}%"  # a word this short has trigrams only at a word start
    indexed_like_sql = _ASCII_LIKE_SQL if folded_name.isascii() else _NON_ASCII_LIKE_SQL
    return snapshot.fetch_rows(
        f"""
        WITH by_word AS MATERIALIZED (
            {_VISIBLE_NAMES_SQL} AND cardinality({_QUERY_WORDS_SQL}) > 1 AND {_NAME_WORDS_SQL} @> {_QUERY_WORDS_SQL}
            AND NOT (SELECT retired FROM entity_at(%(kb)s, entity_id, %(as_of)s)) LIMIT %(limit)s)
        SELECT n.folded, {ENTITY_COLUMNS_SQL} FROM (
            ({_VISIBLE_NAMES_SQL} AND folded >= %(name)s AND folded < %(name)s || chr(1114111)
            ORDER BY folded LIMIT %(limit)s)
            UNION ALL SELECT * FROM (
                TABLE by_word UNION ALL
                {_VISIBLE_NAMES_SQL} AND NOT EXISTS (TABLE by_word)
                AND {indexed_like_sql} AND folded LIKE ALL(%(patterns)s)
            ) others WHERE NOT starts_with(folded, %(name)s)
            LIMIT %(limit)s
        ) n, {_CANONICAL_ENTITY_JOIN_SQL}
        """,
        _parse_name_match,
        name=folded_name, first=patterns[0], second=patterns[1 % len(words)], patterns=patterns, limit=limit,
    )  # fmt: skip


def _find_single_edit_matches(snapshot: Snapshot, folded_name: str) -> list[_NameMatch]:
    """Return names within one edit of a multi-word query.

    They share a complete word with it, which is fast to look up.
    """
    if " " not in folded_name:
        return []
    query = f"""
        SELECT n.folded, {ENTITY_COLUMNS_SQL} FROM unnest({_QUERY_WORDS_SQL}) word,
        LATERAL ({_VISIBLE_NAMES_SQL} AND {_NAME_WORDS_SQL} @> ARRAY[word] LIMIT %(limit)s) n,
            {_CANONICAL_ENTITY_JOIN_SQL}
        AND abs(length(n.folded) - length(%(name)s)) <= 1"""
    matches = snapshot.fetch_rows(query, _parse_name_match, name=folded_name, limit=_MAX_CANDIDATES_PER_WORD)
    return [match for match in matches if OSA.distance(folded_name, match.folded_name) <= 1]


def _find_trigram_matches(snapshot: Snapshot, folded_name: str) -> list[_NameMatch]:
    """Return names with similar trigrams. A short word has too few trigrams, so its single edits are enumerated too."""
    matches = snapshot.fetch_rows(
        f"""
        SELECT n.folded, {ENTITY_COLUMNS_SQL} FROM (
            ({_VISIBLE_NAMES_SQL} AND %(has_ascii)s AND (folded %% %(name)s OR folded %%> %(name)s)
             ORDER BY similarity(folded, %(name)s) DESC LIMIT %(limit)s)
            UNION ALL
            ({_VISIBLE_NAMES_SQL} AND %(has_non_ascii)s AND {IS_NON_ASCII_SQL} AND (
                hash_to_ascii(folded) %% hash_to_ascii(%(name)s) OR hash_to_ascii(folded) %%> hash_to_ascii(%(name)s))
             ORDER BY similarity(hash_to_ascii(folded), hash_to_ascii(%(name)s)) DESC LIMIT %(limit)s)
            UNION ALL
            SELECT n.* FROM unnest(%(typos)s::text[]) typo, LATERAL (
                {_VISIBLE_NAMES_SQL} AND folded >= typo COLLATE "C" AND folded < (typo || '!') COLLATE "C" LIMIT 5) n
        ) n, {_CANONICAL_ENTITY_JOIN_SQL}
        """,
        _parse_name_match,
        name=folded_name,
        has_ascii=any(character.isascii() and character.isalnum() for character in folded_name),
        has_non_ascii=not folded_name.isascii(),
        typos=_generate_single_edits(folded_name) if 3 <= len(folded_name) <= _MAX_EDIT_EXPANSION_CHARS else [],
        limit=_MAX_CANDIDATES,
    )
    return [match for match in matches if fuzz.WRatio(folded_name, match.folded_name) >= 65]


def _parse_name_match(folded_name: str, *entity_columns: Any) -> _NameMatch:
    return _NameMatch(folded_name, Entity(*entity_columns))


def _generate_single_edits(word: str) -> list[str]:
    edits, alphabet = set(), _get_alphabet(ord(max(word)) // _UNICODE_BLOCK_SIZE)
    for head, tail in ((word[:index], word[index:]) for index in range(len(word) + 1)):
        edits |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        edits |= {head + letter + rest for letter in alphabet for rest in (tail, tail[1:])}
    return sorted(edits)


@cache
def _get_alphabet(block_index: int) -> list[str]:
    """Return the folded letters in one block of code points. Most alphabets fit in one."""
    characters = map(chr, range(block_index * _UNICODE_BLOCK_SIZE, (block_index + 1) * _UNICODE_BLOCK_SIZE))
    return [character for character in characters if character.isalpha() and fold_text(character) == character]


def _describe_entity(snapshot: Snapshot, entity: Entity) -> str:
    details = (entity.class_key, entity.disambiguator, snapshot.ids.encode("entity", entity.id))
    return f"{entity.name} ({', '.join(filter(None, details))})"
