"""Entity resolution: map each mention in a file to an existing entity or a new one."""

import json
import unicodedata
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from extract.imports.mentions import Mention, MentionStore, are_classes_compatible
from extract.imports.report import ImportReport
from extract.readers.rdf import is_iri
from graph.db.planner import OPTIMIZATION_FENCE
from graph.db.prefetch import run_in_background
from graph.errors import InvalidInputError
from graph.ledger import entities
from graph.ledger.entities import Entity
from graph.ledger.transaction import WriteTransaction
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.text import fold_text

_BATCH_SIZE = 2_000
_SAME_NAME_WARNING = "{} was not linked to another entity with the same name. Merge them if they are duplicates."


@dataclass(slots=True, eq=False)
class _Candidate:
    entity: Entity
    """The canonical entity, with this import's changes applied."""
    matched_entity_id: int
    """The entity that owns the name or id. Observations reference it, so that an unmerge can restore them."""
    name: str
    """The name or id that matched."""
    has_id: bool = False
    """Whether the entity has an id from this source."""
    is_written: bool = False
    """Created or revised in this transaction, which cannot revise it again."""


class EntityResolver:
    def __init__(self, tx: WriteTransaction, source: str | None, report: ImportReport) -> None:
        self.tx, self.source, self.report = tx, source or "", report
        self.errors: dict[int, str] = {}
        """Error messages by mention number, for mentions that do not resolve to exactly one entity."""

    def resolve_mentions(self, mentions: MentionStore) -> array[int]:
        """Return the entity id of each mention, indexed by mention number."""
        for mention, conflicting_mention in mentions.find_id_conflicts(self.tx.ontology):
            self.errors[mention.number] = (
                f"The id {mention.id} is both {mention.name!r} and {conflicting_mention.name!r}. "
                "Use one name for it or, if the entities have different classes, set subject_type and object_type."
            )
        entity_ids = array("q", bytes(8 * mentions.count))
        groups, unindexed_names = mentions.iter_by_name(), list[tuple[int, str]]()
        batch = list(islice(groups, _BATCH_SIZE))
        while batch:
            self._load_candidates([mention for same_name_mentions in batch for mention in same_name_mentions])
            # Indexing names is slow, and no later batch looks up the same names, so it can run in the background.
            with run_in_background(partial(entities.add_names, self.tx, unindexed_names)):
                self._resolve_batch(batch, entity_ids)
                batch = list(islice(groups, _BATCH_SIZE))
            self._save_batch()
            unindexed_names = [(entity.id, entity.name) for entity in self.created_entities]
        entities.add_names(self.tx, unindexed_names)
        return entity_ids

    def _resolve_batch(self, batch: list[list[Mention]], entity_ids: array[int]) -> None:
        for same_name_mentions in batch:
            for mention in same_name_mentions:
                try:
                    if mention.number not in self.errors:
                        entity_ids[mention.number] = self._resolve_mention(mention, same_name_mentions)
                except InvalidInputError as error:
                    self.errors[mention.number] = str(error)

    def _load_candidates(self, mentions: list[Mention]) -> None:
        self.by_name: dict[str, list[_Candidate]] = defaultdict(list)
        self.by_id: dict[str, list[_Candidate]] = defaultdict(list)
        # Any number of same-name entities may have ids, so per-entity work must not scan `by_name`.
        self.without_id_by_name: dict[str, list[_Candidate]] = defaultdict(list)
        self.entity_name_pairs: set[tuple[int, str]] = set()
        self.created_entities: list[Entity] = []
        self.revised_entities: dict[int, Entity] = {}
        self.aliases: list[tuple[int, str]] = []
        self.external_ids: list[tuple[int, str]] = []
        ids = {fold_text(mention.id) for mention in mentions if mention.id}
        ids |= {_strip_padding(id) for id in ids}
        rows = self.tx.execute(
            f"""
            SELECT e.*, e.recorded_at = %(transaction_time)s AS is_written,
                   n.entity_id, n.name AS matched_name, n.folded, n.id_source,
                   %(any_ids)s AND (
                       SELECT true FROM (SELECT e.id UNION ALL SELECT id FROM entities
                                         WHERE kb = %(kb)s AND canonical = e.id AND invalidated_at IS NULL) m,
                       LATERAL (SELECT FROM names WHERE kb = %(kb)s AND entity_id = m.id AND id_source = %(source)s
                                AND invalidated_at IS NULL {OPTIMIZATION_FENCE}) i LIMIT 1) AS has_id
            FROM json_array_elements_text(%(names)s::json) requested_name, LATERAL (
                SELECT * FROM names WHERE kb = %(kb)s AND folded = requested_name COLLATE "C" AND invalidated_at IS NULL
                AND coalesce(id_source, %(source)s) = %(source)s {OPTIMIZATION_FENCE}) n,
            entity_at(%(kb)s, n.entity_id, 'infinity') matched,
            entity_at(%(kb)s, coalesce(matched.canonical, matched.id), 'infinity') e
            """,
            names=json.dumps(sorted({mention.folded for mention in mentions} | ids)), source=self.source,
            any_ids=bool(ids),
        )  # fmt: skip
        for row in rows:
            candidate = _Candidate(
                Entity.from_row(row), row.entity_id, row.matched_name, bool(row.has_id), row.is_written
            )
            if row.id_source is None:
                self._index_candidate(candidate, row.folded)
            else:
                self.by_id[row.matched_name].append(candidate)

    def _index_candidate(self, candidate: _Candidate, folded: str) -> None:
        self.by_name[folded].append(candidate)
        self.entity_name_pairs.add((candidate.entity.id, folded))
        if not candidate.has_id:
            self.without_id_by_name[folded].append(candidate)

    def _save_batch(self) -> None:
        entities.create_entities_without_names(self.tx, self.created_entities)
        entities.update_entities(self.tx, list(self.revised_entities.values()))
        entities.add_names(self.tx, self.aliases)
        entities.add_names(self.tx, self.external_ids, id_source=self.source)
        self.report.new_entities += len(self.created_entities)

    def _resolve_mention(self, mention: Mention, same_name_mentions: list[Mention]) -> int:
        candidate = self._match_by_id(mention, same_name_mentions) if mention.id else self._match_by_name(mention)
        if candidate is None:
            candidate = self._create_entity(mention)
        elif not candidate.is_written and (
            candidate.entity.retired or (mention.class_key and not candidate.entity.class_key)
        ):
            self._revise_entity(
                candidate, retired=False, class_key=candidate.entity.class_key or mention.class_key or None
            )
        entity, ontology = candidate.entity, self.tx.ontology
        if entity.class_key and not are_classes_compatible(ontology, (entity.class_key,), mention.classes):
            self.report.add_note(f"{entity.name} has the class {entity.class_key}, not {' or '.join(mention.classes)}.")
        elif mention.class_key and not ontology.is_class_allowed(entity.class_key, mention.allowed_classes):
            expected = " or ".join(mention.allowed_classes)
            self.report.add_note(
                f"{entity.name} has the class {entity.class_key}, where a predicate expects {expected}."
            )
        return candidate.matched_entity_id

    def _match_by_name(self, mention: Mention, *, without_id: bool = False) -> _Candidate | None:
        """Match by name, ignoring case and whitespace.

        Accents are significant: such variants are only suggested for a merge.
        """
        name_matches = [
            candidate
            for candidate in (self.without_id_by_name if without_id else self.by_name)[mention.folded]
            if _is_same_spelling(candidate.name, mention.name) and not (without_id and candidate.has_id)
        ]
        matches = (
            [candidate for candidate in name_matches if not self._has_class_conflict(candidate, mention.class_key)]
            if mention.class_key
            else name_matches
        )
        if not name_matches or len(matches) == 1:
            return matches[0] if matches else None
        if len(matches) > 1:
            for preference in (
                lambda candidate: not candidate.entity.retired or candidate.is_written,
                lambda candidate: candidate.entity.class_key == mention.class_key,
                lambda candidate: self._is_compatible(candidate, mention),
                lambda candidate: candidate.entity.name == mention.name,
            ):
                matches = list(filter(preference, matches)) or matches
        if len({candidate.entity.id for candidate in matches}) > 1 and not matches[0].entity.retired:
            if not without_id:
                raise InvalidInputError(
                    f"{len(matches)} entities are called {mention.name!r}. Give its id or its type."
                )
            matches = []
        if not matches and any(not candidate.entity.retired for candidate in name_matches):
            self.report.add_note(_SAME_NAME_WARNING.format(mention.name))
        return min(matches, key=lambda candidate: candidate.name != mention.name, default=None)

    def _match_by_id(self, mention: Mention, same_name_mentions: list[Mention]) -> _Candidate | None:
        # A spreadsheet may show the stored id 42 as 00042.
        id_matches = self.by_id[mention.id] or [
            candidate
            for candidate in self.by_id.get(_strip_padding(mention.id), ())
            if not candidate.is_written
            and (not mention.name or (candidate.entity.id, mention.folded) in self.entity_name_pairs)
        ]
        name_matches = [
            candidate for candidate in id_matches if (candidate.entity.id, mention.folded) in self.entity_name_pairs
        ]
        name_matches = [
            candidate for candidate in name_matches if not self._has_class_conflict(candidate, mention.class_key)
        ]
        matches = name_matches[:1] or [
            candidate for candidate in id_matches if is_iri(mention.id) or self._is_compatible(candidate, mention)
        ]
        if len({candidate.entity.id for candidate in matches}) > 1:
            raise InvalidInputError(
                f"The id {mention.id} could be {matches[0].entity.name!r} or {matches[1].entity.name!r}. Give its type."
            )
        if not mention.name:
            if not matches:
                raise InvalidInputError(f"No entity has the id {mention.id}, and the row does not give its name.")
        elif not matches:
            return self._assign_id(mention, same_name_mentions)
        elif is_iri(mention.id):
            pass  # an IRI is globally unique, and the file may have no label for it
        elif not name_matches and not self.source:
            raise InvalidInputError(
                f"The id {mention.id} is {matches[0].entity.name!r} in another file that had no source, and "
                f"{mention.name!r} here. Give this file a source of its own with --source NAME."
            )
        elif not name_matches or (
            matches[0].entity.name != mention.name and self._was_named_by_source(matches[0].entity)
        ):
            self._rename_entity(matches[0], mention, is_new=not name_matches)
        return matches[0]

    def _assign_id(self, mention: Mention, same_name_mentions: list[Mention]) -> _Candidate:
        """Assign a new id to the entity with the same name, unless several ids in the file could match that entity."""
        candidate = self._match_by_name(mention, without_id=True)
        if candidate and any(
            other_mention.id not in ("", mention.id) and self._is_unassigned_id(other_mention, candidate)
            for other_mention in same_name_mentions
        ):
            if not candidate.entity.retired:
                self.report.add_note(_SAME_NAME_WARNING.format(mention.name))
            candidate = None
        candidate = candidate or self._create_entity(mention)
        candidate.has_id = True
        self.by_id[mention.id].append(candidate)
        self.external_ids.append((candidate.matched_entity_id, mention.id))
        return candidate

    def _is_unassigned_id(self, mention: Mention, candidate: _Candidate) -> bool:
        """Return whether `mention` also has a new id that is compatible with `candidate`."""
        return self._is_compatible(candidate, mention) and not any(
            not id_match.is_written and self._is_compatible(id_match, mention) for id_match in self.by_id[mention.id]
        )

    def _create_entity(self, mention: Mention) -> _Candidate:
        class_key = mention.classes[0] if len(mention.classes) == 1 else None
        entity = Entity(self.tx.allocate_id(), mention.name, class_key)
        self.created_entities.append(entity)
        candidate = _Candidate(entity, entity.id, entity.name, has_id=bool(mention.id), is_written=True)
        self._index_candidate(candidate, mention.folded)
        return candidate

    def _rename_entity(self, candidate: _Candidate, mention: Mention, is_new: bool) -> None:
        if is_new:
            self.aliases.append((candidate.matched_entity_id, mention.name))
            self._index_candidate(replace(candidate, name=mention.name, has_id=True), mention.folded)
        if (
            candidate.matched_entity_id == candidate.entity.id
            and not candidate.is_written
            and candidate.entity.id not in self.revised_entities
        ):
            self._revise_entity(candidate, name=mention.name)
            self.report.renamed += 1

    def _revise_entity(self, candidate: _Candidate, **changes: str | bool | None) -> None:
        latest = self.revised_entities.get(candidate.entity.id, candidate.entity)
        candidate.entity = self.revised_entities[latest.id] = replace(latest, **changes)  # type: ignore[arg-type]

    def _was_named_by_source(self, entity: Entity) -> bool:
        """Return whether this source set the entity's name.

        It may restore an earlier name, but not override a user's or another source's.
        """
        query = """
            SELECT FROM documents d, entity_at(%(kb)s, %(id)s, 'infinity') e
            WHERE d.kb = %(kb)s AND d.source = %(source)s AND d.recorded_at = e.recorded_at"""
        return bool(self.tx.execute(query, id=entity.id, source=self.source))

    def _is_compatible(self, candidate: _Candidate, mention: Mention) -> bool:
        class_key = candidate.entity.class_key
        return class_key is None or are_classes_compatible(self.tx.ontology, (class_key,), mention.classes)

    def _has_class_conflict(self, candidate: _Candidate, class_key: str) -> bool:
        """Return whether the classes conflict, as person and place do.

        A file's custom "company" may still be an organization.
        """
        ontology, existing_class_key = self.tx.ontology, candidate.entity.class_key
        if not (class_key and existing_class_key) or are_classes_compatible(
            ontology, (class_key,), (existing_class_key,)
        ):
            return False
        starter_classes = tuple(STARTER_ONTOLOGY.classes)
        is_starter_subclass = ontology.is_class_allowed(class_key, starter_classes)
        return is_starter_subclass == ontology.is_class_allowed(existing_class_key, starter_classes)


def _strip_padding(id: str) -> str:
    return id.lstrip("0") or "0" if id.isdecimal() else id


def _is_same_spelling(first: str, second: str) -> bool:
    return first == second or _normalize_spelling(first) == _normalize_spelling(second)


def _normalize_spelling(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name.replace("’", "'")).casefold().split()
