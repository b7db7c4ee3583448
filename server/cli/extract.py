"""`hitherto extract`: a dry run of fact extraction."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graph.errors import InvalidInputError
from server.cli.console import JsonOption, open_as_operator, print_result

if TYPE_CHECKING:
    from extract.extractors.protocol import ExtractionResult, TextWithDate
    from graph.model.extraction import ExtractionContext
    from graph.model.time_values import TimeValue

commands = typer.Typer()

MAX_TEXT_CHARS = 100_000


@commands.command("extract")
def preview_extraction(
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="The text.  [default: standard input]")] = None,
    kb: Annotated[
        str | None, typer.Option(help="Use this knowledge base's ontology, names and review feedback.")
    ] = None,
    date: Annotated[str | None, typer.Option(help="What relative words count from.  [default: now]")] = None,
    jsonl: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read lines of {id, text, date?, title?}; print a line each.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what would be proposed from a text. Nothing is stored."""
    from datetime import UTC, datetime

    from extract.extractors.protocol import TextWithDate
    from extract.extractors.registry import get_extractor
    from graph.model.time_values import make_time_value, parse_optional_time

    document_date = parse_optional_time(date, "--date") or make_time_value(datetime.now(UTC))
    if jsonl and (text is not None or as_json):
        raise InvalidInputError(
            "--jsonl reads its texts from the file and prints JSON Lines. Leave out TEXT and --json."
        )
    if jsonl:
        rows = list(_read_jsonl_rows(jsonl, document_date))
        with _open_extraction_context(kb) as context:
            for (row_id, _), extraction_result in zip(
                rows, get_extractor().extract_facts((row for _, row in rows), context), strict=True
            ):
                print(json.dumps({"id": row_id, **_serialize_result(extraction_result)}))
        return
    if text is None and sys.stdin.isatty():
        raise InvalidInputError("There is nothing to read. Give TEXT, or --jsonl FILE.")
    text = _validate_text_length(sys.stdin.read(MAX_TEXT_CHARS + 1) if text is None else text, "The text")
    with _open_extraction_context(kb) as context:
        result_json = _serialize_result(
            next(get_extractor().extract_facts([TextWithDate(text, document_date)], context))
        )
    empty_message = (
        "Nothing to propose." if result_json["english"] else "This is not English, so nothing would be proposed."
    )
    print_result(as_json, result_json, list(map(_format_proposal, result_json["proposals"])) or empty_message)


@contextmanager
def _open_extraction_context(kb: str | None) -> Iterator[ExtractionContext]:
    from graph.model.extraction import ExtractionContext

    if kb is None:
        yield ExtractionContext()
        return
    from extract.services.extraction import build_extraction_context
    from graph.query.snapshot import open_snapshot

    with open_as_operator(kb) as (conn, auth):
        yield build_extraction_context(open_snapshot(conn, auth))


def _read_jsonl_rows(path: Path, default_date: TimeValue) -> Iterator[tuple[Any, TextWithDate]]:
    from extract.extractors.protocol import TextWithDate
    from graph.model.time_values import parse_time_value

    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        location = f"Line {line_number} of {path}"
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"{location} is not JSON: {error}.") from None
        if not isinstance(row, dict) or not isinstance(row.get("text"), str):
            raise InvalidInputError(
                f'{location} has no text. Each line is like {{"id": 1, "text": "...", "date": "2024-03-15"}}.'
            )
        row_date = parse_time_value(str(row["date"]), f"{location}: the date") if row.get("date") else default_date
        if not isinstance(title := row.get("title"), str | None):
            raise InvalidInputError(f"{location}: title must be a string or null, not {type(title).__name__}.")
        text = _validate_text_length(row["text"], f"{location}: the text")
        yield row.get("id", line_number), TextWithDate(text, row_date, title)


def _validate_text_length(text: str, name: str) -> str:
    if len(text) > MAX_TEXT_CHARS:
        raise InvalidInputError(
            f"{name} has more than {MAX_TEXT_CHARS:,} characters. Split it, or use `hitherto add` for a document."
        )
    return text


def _serialize_result(extraction_result: ExtractionResult) -> dict[str, Any]:
    from graph.review.proposals import serialize_extracted_fact

    times = [
        {"text": time.text, "start": time.start and str(time.start.date()), "end": time.end and str(time.end.date())}
        for time in extraction_result.times
    ]
    return {
        "proposals": [serialize_extracted_fact(extracted_fact) for extracted_fact in extraction_result.facts],
        "times": times,
        "english": extraction_result.is_english,
    }


def _format_proposal(proposal: dict[str, Any]) -> str:
    from graph.model.time_values import format_valid_time

    interpretations = proposal.get("date_interpretations", {"": proposal}).values()
    times = [[each.get(f"{key}_period", each[key]) for key in ("valid_from", "valid_to")] for each in interpretations]
    valid_times = dict.fromkeys(format_valid_time(start, end, "state") for start, end in times)
    details = [
        " or ".join(valid_times).replace("since", "from"),
        "ambiguous date order" if len(interpretations) > 1 else "",
    ]
    details += [f"{key}: {_format_qualifier(value)}" for key, value in proposal["qualifiers"].items()]
    details += ["in its own words" * proposal["inferred"], f"confidence {proposal['confidence']:.2f}"]
    fact = " | ".join(proposal[part] for part in ("subject", "predicate", "object"))
    return f"{proposal['action']}: {fact}  ({', '.join(filter(None, details))})"


def _format_qualifier(qualifier: Any) -> str:
    return f"{qualifier['value']} {qualifier['unit'] or ''}".strip() if isinstance(qualifier, dict) else str(qualifier)
