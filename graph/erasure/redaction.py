"""Redacting an erased entity's name in the rows that remain.

A value is redacted if it contains an unambiguous form. That depends on the value alone, so all observations of one fact
stay equal. A quote is also redacted if its document is related: it is a source of the entity's facts, or names it.
"""

from collections.abc import Callable
from typing import Any, LiteralString

from graph.erasure.eraser import Eraser
from graph.erasure.name_forms import NameForms
from graph.erasure.target import Mentions
from graph.text import fold_text

type Row = dict[str, Any]


def redact_values(eraser: Eraser, mentions: Mentions, erased_ids: set[int]) -> set[int]:
    """Redact observations' values and qualifiers, and return their ids. The caller must replay their history."""
    rows = _rewrite_in_python(
        eraser,
        "observations",
        "id = ANY(%(ids)s)",
        lambda row: _redact_literals(mentions.forms, row),
        ids=mentions.unambiguous_ids["observation"] - erased_ids,
    )
    return {row["id"] for row in rows}


def redact_free_text(eraser: Eraser, mentions: Mentions, related_document_ids: set[int]) -> None:
    """Redact quotes, proposals and disambiguators, and schedule the erasure of the reasons that mention the entity."""
    forms = mentions.forms

    def redact_quote(row: Row, column: str) -> Row:
        text = row[column]
        is_related = row["document_id"] in related_document_ids
        return {column: text and (forms.redact_text(text) if is_related else _redact_if_unambiguous(forms, text))}

    observations = _rewrite_in_python(
        eraser, "observations", "id = ANY(%(ids)s)", lambda row: redact_quote(row, "quote"),
        ids=mentions.ids["observation"],
    )  # fmt: skip
    eraser.rewritten_ids["fact"] |= eraser.select_distinct(
        "fact_id", "evidence", "observation_id = ANY(%(ids)s)", ids={row["id"] for row in observations}
    )
    quotes = _rewrite_in_python(
        eraser, "quotes", "document_id = ANY(%(ids)s) AND sentence ~ %(pattern)s",
        lambda row: redact_quote(row, "sentence"), ids=related_document_ids, pattern=forms.sql_pattern,
    )  # fmt: skip
    proposals = _rewrite_in_python(
        eraser, "proposals", "id = ANY(%(ids)s)", lambda row: _redact_proposal(forms, row),
        ids=mentions.unambiguous_ids["proposal"],
    )  # fmt: skip
    eraser.rewritten_ids["proposal"] |= {row["proposal_id"] for row in quotes} | {row["id"] for row in proposals}
    entities = _rewrite_in_python(
        eraser, "entities", "id = ANY(%(ids)s) AND disambiguator IS NOT NULL",
        lambda row: {"disambiguator": _redact_if_unambiguous(forms, row["disambiguator"])},
        ids=mentions.unambiguous_ids["entity"],
    )  # fmt: skip
    eraser.rewritten_ids["entity"] |= {row["id"] for row in entities}
    _delete_tags(eraser, forms, related_document_ids)
    query = "SELECT stamp_of(n) FROM unnest(%(numbers)s::bigint[]) n"
    eraser.transaction_times |= {row[0] for row in eraser.execute(query, numbers=mentions.ids["write"])}
    if any(map(forms.is_mentioned, eraser.select_distinct("own_name", "bases", "true"))):
        eraser.execute("UPDATE bases SET own_name = NULL WHERE kb = %(kb)s")


def _delete_tags(eraser: Eraser, forms: NameForms, related_document_ids: set[int]) -> None:
    """Delete the tags that name the entity. Tags are case-folded, and a part of a name matches only if capitalized."""
    tags = eraser.select_distinct("tag", "document_tags", "true")
    eraser.delete_rows(
        "document_tags",
        "tag = ANY(%(names)s::text[]) OR tag = ANY(%(name_parts)s::text[]) AND document_id = ANY(%(ids)s)",
        names=[tag for tag in tags if forms.is_mentioned(tag)],
        name_parts=[tag for tag in tags if forms.is_mentioned(tag.upper())],
        ids=related_document_ids,
    )


def _redact_proposal(forms: NameForms, row: Row) -> Row:
    changes = _redact_literals(forms, row)
    for role in ("subject", "object"):
        name = changes[f"{role}_name"] = _redact_if_unambiguous(forms, row[f"{role}_name"])
        changes[f"{role}_folded"] = row[f"{role}_folded"] and fold_text(name)
    return changes


def _redact_literals(forms: NameForms, row: Row) -> Row:
    value = _redact_if_unambiguous(forms, row["value"]) if row["datatype"] == "text" else row["value"]
    qualifiers = row["qualifiers"] and {
        key: [_redact_if_unambiguous(forms, raw) if datatype == "text" else raw, datatype, *unit]
        for key, (raw, datatype, *unit) in row["qualifiers"].items()
    }
    return {"value": value, "qualifiers": qualifiers}


def _redact_if_unambiguous(forms: NameForms, text: str) -> str:
    return forms.redact_text(text) if forms.is_unambiguously_mentioned(text) else text


def _rewrite_in_python(
    eraser: Eraser, table: LiteralString, where: LiteralString, get_changes: Callable[[Row], Row], **parameters: Any
) -> list[Row]:
    """Apply `get_changes` to each matching row, and return the rows that it changed."""
    query = f"SELECT ctid::text, to_jsonb(r) FROM {table} r WHERE kb = %(kb)s AND {where}"
    changed_rows = {
        ctid: new_row for ctid, row in eraser.execute(query, **parameters) if (new_row := row | get_changes(row)) != row
    }
    if changed_rows:
        eraser.execute(f"SELECT erase(%(kb)s, '{table}', %(ctids)s::tid[], NULL)", ctids=list(changed_rows))
        eraser.insert_rows(table, list(changed_rows.values()))
    return list(changed_rows.values())
