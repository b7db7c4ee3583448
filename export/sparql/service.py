"""The SPARQL service: runs a query on a store that holds exactly the triples of the caller's export."""

import atexit

from export.serializers import PREFIXES
from export.service import ExportOptions, open_export
from export.sparql.engine import GRAPH_MEDIA_TYPES, SOLUTION_MEDIA_TYPES, QueryRequest
from export.sparql.stores import QueryResult, StoreCache, StoreProcess
from export.terms import format_root_iri
from graph.auth import knowledge_bases
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.query.snapshot import open_snapshot

MAX_QUERY_CHARS = 100_000

_stores = StoreCache()
atexit.register(_stores.close)


def run_query(
    conn: Connection,
    auth: AuthContext,
    text: str,
    *,
    as_of: str | None = None,
    solution_media_type: str = SOLUTION_MEDIA_TYPES[0],
    graph_media_type: str = GRAPH_MEDIA_TYPES[0],
) -> QueryResult:
    """Run the query `text`, first loading the knowledge base unless an idle store already has this snapshot."""
    auth.require_permission("read")
    if not text.strip():
        raise InvalidInputError("query is required.")
    if len(text) > MAX_QUERY_CHARS:
        raise InvalidInputError(f"query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}.")
    knowledge_base = auth.knowledge_base
    # The key is read before the triples, so a store is never older than its key. Tokens see no quarantined content.
    key = (
        knowledge_base.id, knowledge_base.name, knowledge_bases.get_redaction_count(conn, auth.kb),
        open_snapshot(conn, auth, as_of=as_of).as_of, bool(as_of), bool(auth.token),
    )  # fmt: skip
    store = _stores.acquire_store(key)
    is_loaded = store is not None
    store = store or StoreProcess(key)
    try:
        if not is_loaded:
            with open_export(conn, auth, ExportOptions("ntriples", as_of=as_of), is_audited=False) as export:
                store.load_triples(export.chunks)
            _stores.register_store(store)
        return store.run_query(QueryRequest(text, build_prefixes(auth), solution_media_type, graph_media_type))
    finally:
        _stores.release_store(store)


def build_prefixes(auth: AuthContext) -> dict[str, str]:
    """Return the prefixes that a query may use without declaring them."""
    root_iri = format_root_iri(auth.knowledge_base)
    return PREFIXES | {kind: f"{root_iri}:{kind}:" for kind in ("class", "relation", "entity", "fact", "document")}
