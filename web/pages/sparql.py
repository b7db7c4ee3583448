"""The SPARQL page: an editor, examples and the result table."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from export.sparql import service
from export.sparql.engine import SOLUTION_MEDIA_TYPES
from graph.auth import audit_log
from graph.auth.knowledge_bases import parse_uuid
from web.context import KnowledgeBasePageContext
from web.dependencies import SparqlSlot, ViewerContext
from web.parameters import FormText, QueryText
from web.security import get_public_origin
from web.time_filters import normalize_time_filter

router = APIRouter(prefix="/kb/{kb_id}/sparql")

MAX_DISPLAYED_ROWS = 500
MAX_DISPLAYED_CHARS = 100_000
_PATH_SEGMENT_BY_PREFIX = {"entity": "entities", "document": "documents"}

EXAMPLES = {
    "Current facts": """\
SELECT ?subject ?name ?predicate ?value WHERE {
  ?subject ?relation ?object ; rdfs:label ?name .
  ?relation hitherto:key ?predicate .
  OPTIONAL { ?object rdfs:label ?label }
  BIND (COALESCE(?label, ?object) AS ?value)
}
ORDER BY ?name ?predicate
LIMIT 100""",
    "Entities by class": """\
SELECT ?class (COUNT(?entity) AS ?entities) WHERE {
  ?entity a/hitherto:key ?class .
}
GROUP BY ?class
ORDER BY DESC(?entities)""",
    "Corrected or retracted facts": """\
SELECT ?name ?predicate ?from ?recorded ?invalidated WHERE {
  ?fact rdf:subject/rdfs:label ?name ; rdf:predicate/hitherto:key ?predicate ;
        prov:generatedAtTime ?recorded ; prov:invalidatedAtTime ?invalidated .
  OPTIONAL { ?fact schema:validFrom ?from }
}
ORDER BY DESC(?invalidated)
LIMIT 100""",
    "Quotes": """\
SELECT ?name ?predicate ?quote ?document WHERE {
  ?fact rdf:subject/rdfs:label ?name ; rdf:predicate/hitherto:key ?predicate ; hitherto:evidence ?evidence .
  ?evidence hitherto:quote ?quote ; hitherto:document ?document .
  FILTER NOT EXISTS { ?fact prov:invalidatedAtTime [] }
}
LIMIT 100""",
}


class ResultCell(NamedTuple):
    text: str
    url: str | None = None


@router.get("")
def show_editor(ctx: ViewerContext, query: QueryText = "") -> Response:
    return ctx.render(
        "sparql/editor.html",
        query=query or next(iter(EXAMPLES.values())),
        examples=EXAMPLES,
        prefixes=service.build_prefixes(ctx.auth),
        endpoint_url=f"{get_public_origin(ctx.request)}/api/v1/kbs/{ctx.auth.knowledge_base.id}/sparql",
    )


@router.post("")
def show_result(_: SparqlSlot, ctx: ViewerContext, query: FormText = "", as_of: FormText = "") -> Response:
    with audit_log.record_outcome(ctx.conn, ctx.auth, "sparql"):
        as_of = normalize_time_filter(as_of, "as_of", ctx.locale)
        result = service.run_query(ctx.conn, ctx.auth, query, as_of=as_of or None)
    if result.media_type not in SOLUTION_MEDIA_TYPES:
        text = result.body.decode() or "No triples."
        return ctx.render("sparql/text.html", text=text[:MAX_DISPLAYED_CHARS], char_count=len(text))
    document = json.loads(result.body)
    if "boolean" in document:
        return ctx.render("sparql/text.html", text=json.dumps(document["boolean"]), char_count=0)
    variables, solutions = document["head"]["vars"], document["results"]["bindings"]
    prefixes = service.build_prefixes(ctx.auth)
    rows = [
        [_build_cell(ctx, prefixes, solution.get(name, {"type": "literal", "value": ""})) for name in variables]
        for solution in solutions[:MAX_DISPLAYED_ROWS]
    ]
    return ctx.render("sparql/table.html", variables=variables, rows=rows, row_count=len(solutions))


def _build_cell(ctx: KnowledgeBasePageContext, prefixes: Mapping[str, str], term: Mapping[str, Any]) -> ResultCell:
    value = str(term["value"])
    for prefix, namespace in prefixes.items():
        if term["type"] == "uri" and value.startswith(namespace):
            local_name, segment = value.removeprefix(namespace), _PATH_SEGMENT_BY_PREFIX.get(prefix)
            has_page = segment and parse_uuid(local_name)
            return ResultCell(f"{prefix}:{local_name}", ctx.build_url(str(segment), local_name) if has_page else None)
    return ResultCell(value)
