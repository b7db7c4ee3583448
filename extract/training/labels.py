"""Read the project's labelled notes and documents. All are model-labelled; `data/README.md` describes the formats."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from extract.language.markdown.parser import parse_markdown
from extract.language.markdown.plain_text import PlainText, Span
from extract.language.model.windows import OWN_ENTITY
from extract.training.encoder.examples import FOLD_COUNT, NO_FOLD

DATA_DIRECTORY = Path(__file__).with_name("data")
CLASS_CODES = {
    "p": "person", "o": "organization", "t": "team", "s": "software", "r": "product", "j": "project", "l": "place",
    "e": "event", "i": "incident", "d": "decision", "x": "topic",
}  # fmt: skip

type Row = dict[str, Any]


@dataclass(frozen=True)
class Label:
    subject: str
    predicate: str
    object: str
    subject_class: str | None = None
    object_class: str | None = None
    is_optional: bool = False
    is_end: bool = False
    valid_from: str | None = None
    valid_to: str | None = None
    span: Span | None = None
    """The part of the source that states the fact, where it is recorded."""


@dataclass(frozen=True)
class LabelledText:
    id: str
    genre: str
    text: str
    labels: list[Label]
    fold: int = NO_FOLD
    title: str | None = None
    date: str | None = None
    aliases: list[list[str]] = field(default_factory=list)
    """Each list holds the spellings of one entity."""


def read_rows(path: Path) -> list[Row]:
    """Read JSON Lines, which may be compressed with gzip."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines()]


def get_fold(group: str) -> int:
    return zlib.crc32(group.encode()) % FOLD_COUNT


def read_notes(path: Path) -> list[LabelledText]:
    header, *lines = path.read_text("utf-8").splitlines()
    notes = []
    for number, line in enumerate(lines, 2):
        text, _, labels = line.rpartition("=>")
        note_id = f"{path.stem}:{number}"
        notes.append(
            LabelledText(
                note_id,
                "notes",
                text.strip().replace("\\n", "\n"),
                [parse_label(label.strip()) for label in labels.split(";") if label.strip()],
                get_fold(note_id),
                date=header.removeprefix("date: "),
            )
        )
    return notes


def read_training_notes() -> list[LabelledText]:
    return [note for path in sorted((DATA_DIRECTORY / "notes").glob("*.txt")) for note in read_notes(path)]


def parse_label(line: str, span: Span | None = None) -> Label:
    """Parse `[?][-]subject[:class]|predicate|object[:class][|valid_from[|valid_to]]`."""
    fact = line.lstrip("?-")
    flags = line.removesuffix(fact)
    subject, predicate, target, valid_from, valid_to = [*fact.split("|"), "", ""][:5]
    (subject, subject_class), (target, object_class) = _split_class(subject), _split_class(target)
    return Label(
        subject,
        predicate,
        target,
        subject_class,
        object_class,
        "?" in flags,
        "-" in flags,
        valid_from or None,
        valid_to or ("unknown" if "-" in flags else None),
        span,
    )


def _split_class(argument: str) -> tuple[str, str | None]:
    name, _, code = argument.rpartition(":")
    return (name, CLASS_CODES[code]) if name and code in CLASS_CODES else (argument, None)


def read_documents(data_directory: Path, label_directory_name: str = "documents") -> Iterator[LabelledText]:
    """Join the labels, which hold only offsets, with the texts in `data_directory`."""
    for path in sorted((DATA_DIRECTORY / label_directory_name).glob("*.jsonl")):
        documents = read_rows(data_directory / "real-documents" / f"{path.stem}-unlabelled.jsonl.gz")
        for row in read_rows(path):
            document = documents[row["line"]]
            text = document["text"][: row["end"]]
            if zlib.crc32(text.encode()) != row["crc32"]:
                raise ValueError(f"Document {row['line']} of {path.stem} is not the text that {path} labels.")
            yield _join_labels(f"{path.stem}:{row['line']}", document, text, row)


def _join_labels(text_id: str, document: Row, text: str, row: Row) -> LabelledText:
    plain = parse_markdown(text)
    labels = []
    for start, end, line in row["facts"]:
        label = parse_label(line, (start, end))
        subject, target = _resolve_name(plain, label.subject), _resolve_name(plain, label.object)
        labels.append(replace(label, subject=subject, object=target))
    aliases = [[_resolve_name(plain, reference) for reference in spellings] for spellings in row["aliases"]]

    # An encyclopedia or an archive of filings has as many authors as articles or filers.
    stem = PurePosixPath(document["path"]).stem
    group, title = document["repository"], None
    if document["genre"] == "encyclopedia":
        group, title = stem, stem.replace("_", " ")
    elif form_match := re.search(r"(10-[KQ]|8-K)/(\d+)_", document["path"]):
        filer = next((name for names in aliases if OWN_ENTITY in names for name in names if name != OWN_ENTITY), None)
        group, title = form_match[2], f"{filer}, Form {form_match[1]}" if filer and row["line"] % 4 else None
    return LabelledText(text_id, document["genre"], text, labels, get_fold(group), title, aliases=aliases)


def _resolve_name(plain: PlainText, reference: str) -> str:
    """Return the name at `start-end` of the source, without its markup."""
    if reference == OWN_ENTITY:
        return reference
    start, end = map(int, reference.split("-"))
    return " ".join(plain.text[slice(*plain.from_source_span((start, end)))].replace("`", "").split())
