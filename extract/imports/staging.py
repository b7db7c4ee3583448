"""Read and validate a whole file before the knowledge base's clock is locked."""

import heapq
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import cast

from extract.imports.cell_parser import MAX_NEW_TERMS, CellParser
from extract.imports.mentions import MentionGroup, MentionStore, validate_mention
from extract.imports.options import ImportOptions
from extract.imports.report import ImportReport
from extract.imports.same_names import assign_same_name_id, find_same_name_groups
from extract.readers.facts.placeholders import is_name_placeholder
from extract.readers.facts.records import FactFile, Record
from extract.readers.lenient_parsing import EMPTY_MARKERS, NULL_MARKERS
from graph.errors import InvalidInputError
from graph.ledger import observations
from graph.ledger.observations import FactFileRow, StatementRow
from graph.model.literals import MAX_TEXT_LENGTH
from graph.model.ontology import Ontology, Term, validate_observation
from graph.text import fold_text, sanitize_text

type Row = tuple[str, int, int, int | None, str | None, StatementRow]
"""The subject's name, followed by an observation row whose entities are mention numbers."""

_MAX_ROWS_PER_RUN = 100_000
_MAX_CHARACTERS_PER_RUN = 10_000_000
_CHUNKS_PER_RUN = 200
"""The merge keeps one chunk of each run in memory."""
_MAX_CACHED_RECORDS = 20_000
_SUBJECT_NAME_KEY = itemgetter(0)


@dataclass(slots=True)
class _ParsedRecord:
    """The parsed content of a record, without its entities."""

    statement: StatementRow
    predicate: str
    subject_group: MentionGroup
    object_group: MentionGroup | None


class _PlaceholderError(Exception):
    """A row's subject or object is a placeholder, which is the exception's argument."""


class StagedFile:
    """A file's valid rows, stored on disk in runs that are each sorted by subject."""

    def __init__(self, file: FactFile, ontology: Ontology, options: ImportOptions) -> None:
        self.file = file
        self.cell_parser = CellParser(file, ontology, options)
        self.mentions = MentionStore()
        self.report = ImportReport(ignored_columns=list(file.ignored_columns))
        self.row_count = 0
        self.predicates: set[str] = set()
        self.classes: set[str] = set()
        self.protected_names: set[str] = set()
        """For a sync: the folded names and ids of the entities that invalid rows mention."""
        self._parse_cache: dict[tuple[str, ...], _ParsedRecord] = {}
        self._runs: list[list[int]] = []
        self._run_character_count = 0
        """Total length of the quotes, values and qualifiers in the current run."""
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        self.mentions.close()
        self._spool.close()

    def stage_records(self, row_errors: Mapping[int, str]) -> None:
        """Read and stage all records. `row_errors` has the entity resolution errors of an earlier attempt, by line."""
        options = self.cell_parser.options
        self.report.same_name_groups = find_same_name_groups(
            self.file, self.cell_parser.ontology, options.same_name_decisions
        )
        undecided_groups = [group for group in self.report.same_name_groups if not group.decision]
        row_errors = {**{row: group.describe_error() for group in undecided_groups for row in group.rows}, **row_errors}
        run: list[Row] = []
        for records in self._iter_records_by_line():
            line = records[0].line
            try:
                if row_error := records[0].error or row_errors.get(line):
                    raise InvalidInputError(row_error)
                if len(records) == 1:
                    run.append(self._build_row(records[0]))
                else:
                    # All records are validated first, so that an invalid row adds no fact, mention or term.
                    parsed_records = [(record, self._validate_record(record)) for record in records]
                    run += [self._build_row(record, parsed) for record, parsed in parsed_records]
            except _PlaceholderError as placeholder:
                self.report.add_note(f"Row {line} was skipped, because {placeholder.args[0]!r} is a placeholder.")
            except InvalidInputError as error:
                self.report.add_invalid_row(line, str(error))
                if options.sync:
                    record = records[0]
                    self.protected_names |= {fold_text(record.subject or record.object), fold_text(record.subject_id)}
            if len(run) >= _MAX_ROWS_PER_RUN or self._run_character_count > _MAX_CHARACTERS_PER_RUN:
                self._write_run(run)
                run = []
        self._write_run(run)
        self._add_root_mentions()

    def iter_lines(self, entity_ids: Sequence[int]) -> Iterator[FactFileRow]:
        """Yield rows sorted by subject.

        New entities are numbered in that order, so most inserts into the ledger's indexes are appends.
        """
        runs = (chain.from_iterable(map(self._read_chunk, offsets)) for offsets in self._runs)
        for _, line, subject, object, quote, statement in heapq.merge(*runs, key=_SUBJECT_NAME_KEY):
            yield line, entity_ids[subject], None if object is None else entity_ids[object], quote, statement

    def get_new_terms(self) -> list[Term]:
        """Return the new terms that at least one valid row uses."""
        predicates, classes = self.cell_parser.new_predicates, self.cell_parser.new_classes
        return [
            *(term for key, term in classes.items() if key in self.classes),
            *(term for key, term in predicates.items() if key in self.predicates),
        ]

    def _iter_records_by_line(self) -> Iterator[Sequence[Record]]:
        records = self.file.iter_records()
        if not self.file.has_multiple_records_per_line:
            return zip(records)
        if self.file.is_wide and (decisions := self.cell_parser.options.same_name_decisions):
            header = [column.name for column in self.file.list_columns()]
            records = (assign_same_name_id(record, header, decisions) for record in records)
        return (list(same_line) for _, same_line in groupby(records, attrgetter("line")))

    def _add_root_mentions(self) -> None:
        """Name the ids that other rows refer to, as in an organization chart whose top row states no fact."""
        invalid_lines = {row for row, _ in self.report.invalid}
        for id, record in self.file.root_subjects.items():
            if self.mentions.has_unnamed_mention(id) and record.line not in invalid_lines:
                with suppress(InvalidInputError):  # the referring rows then report the unknown id
                    group = self.mentions.get_group(self._resolve_class_key(record.subject_type), ())
                    self.mentions.add_mention(group, (record.subject, id), *validate_mention(record.subject, id))
                    self.classes.add(group.class_key)

    def _validate_record(self, record: Record) -> _ParsedRecord:
        """Parse `record`, and raise every error that `_build_row` would."""
        if record.error:
            raise InvalidInputError(record.error)
        parsed = self._parse_record(record)
        _validate_quote(record.quote)
        _validate_name(record.subject, record.subject_id)
        if parsed.object_group:
            _validate_name(record.object, record.object_id)
        return parsed

    def _write_run(self, run: list[Row]) -> None:
        if len(self.cell_parser.new_predicates) + len(self.cell_parser.new_classes) > MAX_NEW_TERMS:
            raise InvalidInputError(
                f"The file has more than {MAX_NEW_TERMS:,} new predicates and types, which is the limit. "
                "Check that the predicate and type columns are mapped correctly."
            )
        run.sort(key=_SUBJECT_NAME_KEY)
        self._runs.append([])
        chunk_size = len(run) // _CHUNKS_PER_RUN + 1
        for start in range(0, len(run), chunk_size):
            self._runs[-1].append(self._spool.tell())
            pickle.dump(run[start : start + chunk_size], self._spool)
        self.row_count += len(run)
        self._run_character_count = 0

    def _read_chunk(self, offset: int) -> list[Row]:
        self._spool.seek(offset)
        return cast(list[Row], pickle.load(self._spool))

    def _build_row(self, record: Record, parsed: _ParsedRecord | None = None) -> Row:
        """Convert `record` to a row.

        Most rows of a large file repeat an earlier row's predicate, dates and entities, so these are cached.
        """
        (
            line, subject, predicate, object, value, _, subject_id, object_id, subject_type, object_type, valid_from,
            valid_to, temporal, confidence, quote, qualifiers, _, _, _,
        ) = record  # fmt: skip
        cache_key = predicate, subject_type, object_type, valid_from, valid_to, temporal, confidence
        is_cacheable = (subject or subject_id) and (object or object_id) and not (value or qualifiers)
        cached = self._parse_cache.get(cache_key) if is_cacheable else None
        parsed = cached or parsed or self._parse_record(record)
        if quote:
            _validate_quote(quote)
            self._run_character_count += len(quote)

        subject_group, object_group = parsed.subject_group, parsed.object_group
        subject_key = (subject, subject_id) if subject_id else subject
        object_key = (object, object_id) if object_id else object
        subject_number = subject_group.mention_numbers.get(subject_key)
        object_number = object_group.mention_numbers.get(object_key) if object_group else None
        # The subject is validated before the object is added, so that an invalid row adds no mention.
        new_subject = _validate_name(subject, subject_id) if subject_number is None else ("", "")
        if object_group and object_number is None:
            object_number = self.mentions.add_mention(object_group, object_key, *_validate_name(object, object_id))
        if subject_number is None:
            subject_number = self.mentions.add_mention(subject_group, subject_key, *new_subject)

        if not cached:
            self.predicates.add(parsed.predicate)
            self.classes.update((subject_group.class_key, object_group.class_key if object_group else ""))
            self._run_character_count += len(value or object) + len(str(qualifiers))
            if is_cacheable and object_group:
                if len(self._parse_cache) == _MAX_CACHED_RECORDS:
                    self._parse_cache.clear()
                self._parse_cache[cache_key] = parsed
        return subject, line, subject_number, object_number, sanitize_text(quote) if quote else None, parsed.statement

    def _parse_record(self, record: Record) -> _ParsedRecord:
        cell_parser = self.cell_parser
        predicate = cell_parser.resolve_predicate(record)
        if not (record.subject or record.subject_id):
            raise InvalidInputError("The subject is empty.")
        if record.value and record.object:
            raise InvalidInputError("The row has both an object and a value. Remove one.")
        if not (record.value or record.object or record.object_id):
            raise InvalidInputError("The row has neither an object nor a value.")
        value = None
        if predicate.datatype or record.value:
            datatype, text = predicate.datatype or "text", record.value or record.object
            value = cell_parser.parse_literal(text, datatype, record.unit or None, record.predicate, predicate.unit)
        valid_from, valid_to = cell_parser.parse_valid_time(record)
        validate_observation(predicate, value, valid_from, valid_to)
        qualifiers = cell_parser.parse_qualifiers(record, predicate) if record.qualifiers else {}
        confidence = (
            1.0 if record.confidence.lower() in NULL_MARKERS else cell_parser.parse_confidence(record.confidence)
        )
        return _ParsedRecord(
            observations.make_statement_row(predicate.key, value, qualifiers, valid_from, valid_to, confidence),
            predicate.key,
            self.mentions.get_group(self._resolve_class_key(record.subject_type), predicate.domain),
            None if value else self.mentions.get_group(self._resolve_class_key(record.object_type), predicate.range),
        )

    def _resolve_class_key(self, name: str) -> str:
        return self.cell_parser.resolve_class_key(name) if name and name.lower() not in EMPTY_MARKERS else ""


def _validate_name(name: str, id: str) -> tuple[str, str]:
    if name and not id and is_name_placeholder(name):
        raise _PlaceholderError(name)
    return validate_mention(name, id)


def _validate_quote(quote: str) -> None:
    if len(quote) > MAX_TEXT_LENGTH:
        raise InvalidInputError(f"The quote has {len(quote):,} characters; the limit is {MAX_TEXT_LENGTH:,}.")
