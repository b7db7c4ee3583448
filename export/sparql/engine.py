"""The subprocess that holds one in-memory store. A running pyoxigraph query can be stopped only by ending its process.

It receives N-Triples chunks, an empty chunk, and then any number of queries. Each reply is a JSON header and a body.
"""

import io
import json
import os
import re
import resource
import signal
import sys
from collections.abc import Buffer, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple, override

from pyoxigraph import QueryResultsFormat, QueryTriples, RdfFormat, Store

from graph.errors import InvalidInputError

MAX_RESULT_BYTES = 20_000_000
SOLUTION_MEDIA_TYPES = (
    "application/sparql-results+json",
    "application/sparql-results+xml",
    "text/csv",
    "text/tab-separated-values",
    "application/json",
    "application/xml",
)
GRAPH_MEDIA_TYPES = ("text/turtle", "application/n-triples", "application/rdf+xml", "application/ld+json")
UPDATE_MESSAGE = "This endpoint is read-only: it accepts SELECT, ASK, CONSTRUCT and DESCRIBE, and no update or LOAD."

_SERVICE_WORD = re.compile(r"(servic)(e)", re.IGNORECASE)
_UPDATE_OPERATION = re.compile(r"(^|[\s>])(insert|delete|load|clear|drop|create|copy|move|add|with)\s", re.IGNORECASE)


class QueryRequest(NamedTuple):
    text: str
    prefixes: Mapping[str, str]
    solution_media_type: str
    graph_media_type: str


class _BoundedBuffer(io.BytesIO):
    @override
    def write(self, data: Buffer, /) -> int:
        byte_count = super().write(data)
        if self.tell() > MAX_RESULT_BYTES:
            raise InvalidInputError(f"The result exceeds the limit of {MAX_RESULT_BYTES:,} bytes. Add a LIMIT.")
        return byte_count


def restrict_process(max_memory_bytes: int, lifetime_seconds: int) -> None:
    """Limit this process's memory and lifetime, and prevent it from opening any file or socket."""
    os.nice(5)
    signal.alarm(lifetime_seconds)  # in case the parent exits without killing this process
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would outlive an erasure
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (max_memory_bytes, max_memory_bytes))
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))


def _reject_service_clause(request: QueryRequest) -> None:
    """Raise an error if the query has the keyword SERVICE, as pyoxigraph's own parser reads it.

    Respelling the word is valid in a string, IRI, name or comment, and is a syntax error only where it is the keyword.
    """
    respelled_text, count = _SERVICE_WORD.subn(lambda match: match[1] + match[2] * 2, request.text)
    if not count:
        return
    try:
        Store().query(respelled_text, prefixes=dict(request.prefixes))
    except SyntaxError:
        try:
            Store().query(_SERVICE_WORD.sub("GRAPH", request.text), prefixes=dict(request.prefixes))
        except SyntaxError:
            raise InvalidInputError(
                "The query has a SERVICE clause, which is not allowed, or is not a valid SPARQL 1.1 query."
            ) from None
        raise InvalidInputError("SERVICE is not allowed: a query can read only this knowledge base.") from None


def _run_query(store: Store, request: QueryRequest) -> tuple[str, bytes]:
    """Return the media type and the body of the result."""
    _reject_service_clause(request)
    result, buffer = store.query(request.text, prefixes=dict(request.prefixes)), _BoundedBuffer()
    if isinstance(result, QueryTriples):
        media_type = request.graph_media_type
        result.serialize(buffer, RdfFormat.from_media_type(media_type))
    else:
        media_type = request.solution_media_type
        result.serialize(buffer, QueryResultsFormat.from_media_type(media_type))
    return media_type, buffer.getvalue()


def _serve_requests(pipe: Connection) -> None:
    store = Store()
    while chunk := pipe.recv_bytes():
        store.load(chunk, RdfFormat.N_TRIPLES, lenient=True)
    pipe.send_bytes(b"")
    while True:
        request, body = QueryRequest(*json.loads(pipe.recv_bytes())), b""
        try:
            media_type, body = _run_query(store, request)
            header = {"media_type": media_type}
        except InvalidInputError as error:
            header = {"error": str(error)}
        except SyntaxError as error:
            hint = f" {UPDATE_MESSAGE}" if _UPDATE_OPERATION.search(request.text) else ""
            header = {"error": f"The query is not valid SPARQL: {' '.join(str(error).split())[:300]}.{hint}"}
        except (OSError, RuntimeError, ValueError) as error:
            header = {"error": f"The query failed: {str(error)[:300]}"}
        pipe.send_bytes(json.dumps(header).encode())
        pipe.send_bytes(body)


def run_engine(arguments: Sequence[str]) -> None:
    pipe_descriptor, max_memory_bytes, lifetime_seconds = map(int, arguments)
    restrict_process(max_memory_bytes, lifetime_seconds)
    _serve_requests(Connection(pipe_descriptor))


if __name__ == "__main__":
    run_engine(sys.argv[1:])
