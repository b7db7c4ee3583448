"""Background fact extraction from documents. The results are queued as proposals."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from extract.extractors.llm import LlmExtractor
from extract.extractors.protocol import Extractor, TextWithDate
from extract.extractors.registry import get_extractor
from extract.readers.documents.formats import is_code
from extract.readers.documents.mail.headings import get_passage_date
from extract.temporal.date_order import infer_text_date_order
from graph.auth.locales import load_locale
from graph.auth.permissions import AuthContext
from graph.auth.rate_limits import check_write_quota
from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.documents import passages, queries, versions
from graph.documents.chunking import HEADING_SEPARATOR
from graph.documents.passages import Passage
from graph.documents.queries import DocumentInfo
from graph.errors import ForbiddenError, InvalidInputError, NotFoundError, UnavailableError
from graph.jobs import queue
from graph.ledger import entities
from graph.model.extraction import ExtractionContext
from graph.model.time_values import TimeValue
from graph.query.snapshot import Snapshot, open_snapshot
from graph.review.enqueue import enqueue_proposals
from graph.review.queries import load_pattern_feedback
from graph.services.documents import StoreResult
from graph.services.extractor_settings import is_llm_enabled
from graph.services.transactions import write_transaction
from graph.settings import get_settings

PASSAGES_PER_STEP = 16
MAX_SPAN_LENGTH = 3_000

logger = logging.getLogger(__name__)


class ExtractionStatus(NamedTuple):
    job_id: int
    outcome: str
    """One of waiting, read, skipped (source code, not English, or deleted) and failed."""
    reason: str | None
    version: int | None
    warning: str | None
    """Why the local model processed some passages instead of the LLM extractor."""


class _PendingItem(NamedTuple):
    """A document of an extraction job, and the progress within it."""

    seq: int
    document_id: int
    version: int | None
    position: int
    """The end offset of the last passage of `version` that was processed."""
    skip_reason: str | None


def enqueue_extraction(conn: Connection, auth: AuthContext, document_ids: Sequence[int]) -> int:
    """Queue an extraction job for `document_ids`, and return its id."""
    auth.require_permission("propose")
    check_write_quota(conn, auth)
    snapshot, document_ids = open_snapshot(conn, auth), list(dict.fromkeys(document_ids))
    if not document_ids:
        raise InvalidInputError("No document was given. Select at least one to extract facts from.")
    for row in snapshot.fetch_rows(
        "SELECT d.kind FROM unnest(%(ids)s::bigint[]) n LEFT JOIN document_at(%(kb)s, n, 'infinity') d ON true",
        ids=document_ids,
    ):
        if row.kind in (None, "import"):
            raise NotFoundError("No document with that id in this knowledge base has text to extract facts from.")
    return _create_extraction_job(conn, auth, document_ids)


def enqueue_missing_extractions(conn: Connection, auth: AuthContext, results: Iterable[StoreResult]) -> dict[int, int]:
    """Queue extraction for the stored versions that are neither extracted nor queued, in the storing transaction.

    Return the id of the unfinished extraction job by document id.
    """
    job_ids: dict[int, int] = {}
    document_ids = []
    for result in results:
        if result.status == "waiting":  # the new version is not stored until a user approves it
            continue
        document = result.document
        status = _find_extraction_status(conn, auth.kb, document.id) if result.status == "unchanged" else None
        if status and status.outcome == "waiting":
            job_ids[document.id] = status.job_id
        elif status is None or status.outcome == "failed" or status.version != document.version:
            document_ids.append(document.id)
    if document_ids:
        job_ids |= dict.fromkeys(document_ids, _create_extraction_job(conn, auth, document_ids))
    return job_ids


def get_extraction_status(snapshot: Snapshot, document_id: int) -> ExtractionStatus | None:
    """Return the status of the document's latest extraction, which distinguishes a failure from an empty result."""
    return _find_extraction_status(snapshot.conn, snapshot.auth.kb, document_id)


def run_extraction_step(conn: Connection, job: queue.Job) -> bool:
    """Extract facts from the next passages of the job's first unfinished document, and return whether there was one."""
    query = """
        SELECT seq, document_id, version, position, reason FROM job_items
        WHERE kb = %(kb)s AND job_id = %(job_id)s AND outcome IS NULL ORDER BY seq LIMIT 1"""
    items = conn.fetch_all(query, {"kb": job.kb, "job_id": job.id}, _PendingItem)
    if not items:
        return False
    item = items[0]
    auth = queue.get_job_auth(conn, job)
    outcome: tuple[str, str | None] | None
    try:
        outcome = _extract_next_passages(open_snapshot(conn, auth), job, item)
    except NotFoundError:
        outcome = "skipped", "The document was deleted."
    except UnavailableError, ForbiddenError:
        raise
    except Exception as error:
        logger.exception("Extraction from document %s failed", item.document_id)
        outcome = "failed", queue.format_error(error)
    if outcome:
        queue.record_item_outcomes(conn, job, [queue.JobItem(item.seq, item.document_id, "", *outcome)])
    return True


def _create_extraction_job(conn: Connection, auth: AuthContext, document_ids: list[int]) -> int:
    with conn.transaction():
        job_id = queue.create_job(conn, auth, "extract", len(document_ids))
        conn.execute(
            """
            INSERT INTO job_items (kb, job_id, seq, document_id)
            SELECT %s, %s, seq, id FROM unnest(%s::bigint[]) WITH ORDINALITY n (id, seq)
            """,
            [auth.kb, job_id, document_ids],
        )
    return job_id


def _find_extraction_status(conn: Connection, kb: int, document_id: int) -> ExtractionStatus | None:
    rows = conn.fetch_all(
        f"""
        SELECT i.job_id, coalesce(i.outcome, CASE j.status WHEN 'failed' THEN 'failed' ELSE 'waiting' END),
               CASE WHEN i.outcome IS NULL THEN j.error ELSE i.reason END, i.version, i.warning
        FROM job_items i, LATERAL (SELECT * FROM jobs WHERE kb = i.kb AND id = i.job_id {OPTIMIZATION_FENCE}) j
        WHERE i.kb = %(kb)s AND i.document_id = %(id)s AND j.kind = 'extract' ORDER BY i.job_id DESC LIMIT 1
        """,
        {"kb": kb, "id": document_id},
        ExtractionStatus,
    )
    return rows[0] if rows else None


def _extract_next_passages(snapshot: Snapshot, job: queue.Job, item: _PendingItem) -> tuple[str, str | None] | None:
    """Extract facts from the document's next passages. Return its outcome when finished, and None until then."""
    entry = queries.get_document(snapshot, item.document_id)
    if entry.kind == "file" and is_code(entry.path):
        return "skipped", "Facts are not extracted from source code."
    position = item.position if item.version == entry.version else 0
    next_passages = passages.list_version_passages(
        snapshot, entry.id, entry.version, start=position, limit=PASSAGES_PER_STEP
    )
    if not next_passages:
        return ("skipped", item.skip_reason) if item.skip_reason else ("read", None)
    start_offset = next_passages[0].start
    batch_text, _ = queries.read_document_text(
        snapshot, entry, start=start_offset, length=next_passages[-1].end - start_offset
    )
    document_date = versions.load_document_date(snapshot.conn, job.kb, entry.id, snapshot.as_of)
    texts = {
        group[0].start: TextWithDate(
            batch_text[group[0].start - start_offset : group[-1].end - start_offset],
            get_passage_date(group[0].heading, document_date),
            _get_title(entry, group[0]),
        )
        for group in _group_passages(next_passages, document_date)
    }
    context = replace(build_extraction_context(snapshot), speaker=None)  # in a document, "I" is not the uploader
    if date_order := infer_text_date_order(batch_text):
        context = replace(context, locale=replace(context.locale, date_order=date_order))
    results = list(select_extractor(snapshot).extract_facts(texts.values(), context))
    is_non_english = (item.skip_reason or not position) and not any(result.is_english for result in results)
    skip_reason = "The document is not in English." if is_non_english else None
    warning = next((result.warning for result in results if result.warning), None)
    with snapshot.conn.transaction():
        if any(result.facts for result in results):
            with write_transaction(snapshot.conn, snapshot.auth, "document.extract", permission="propose") as tx:
                document, is_deleted = versions.get_latest_document(tx, entry.id)
                if is_deleted or document.version != entry.version:
                    return None
                for (start, text), result in zip(texts.items(), results, strict=True):
                    enqueue_proposals(tx, document, text.text, result.facts, start)
        snapshot.conn.execute(
            """
            UPDATE job_items SET version = %s, position = %s, reason = %s, warning = coalesce(warning, %s)
            WHERE kb = %s AND job_id = %s AND seq = %s
            """,
            [entry.version, next_passages[-1].end, skip_reason, warning, job.kb, job.id, item.seq],
        )
    return None


def _get_title(entry: DocumentInfo, first_passage: Passage) -> str | None:
    """Return the headings above `first_passage`, one a line. A file without headings is titled by its name."""
    if not first_passage.heading:
        has_own_title = entry.kind == "note" or first_passage.text.startswith(("#", "---", "+++"))
        return None if has_own_title else PurePosixPath(entry.path).stem.replace("_", " ")
    headings = first_passage.heading.split(HEADING_SEPARATOR)
    return "\n".join(heading for heading in headings if f"# {heading}" not in first_passage.text)


def _group_passages(next_passages: list[Passage], document_date: TimeValue | None) -> list[list[Passage]]:
    """Group adjacent passages of one date, so that a subject carries over from one to the next."""
    groups: list[list[Passage]] = []
    for passage in next_passages:
        if (
            groups
            and passage.end - groups[-1][0].start <= MAX_SPAN_LENGTH
            and get_passage_date(passage.heading, document_date)
            == get_passage_date(groups[-1][0].heading, document_date)
        ):
            groups[-1].append(passage)
        else:
            groups.append([passage])
    return groups


def select_extractor(snapshot: Snapshot) -> Extractor:
    """Return the LLM extractor if an admin enabled it for the knowledge base, and otherwise the local one."""
    if is_llm_enabled(snapshot.conn, snapshot.auth):
        return LlmExtractor(get_settings(), fallback=get_extractor())
    return get_extractor()


def build_extraction_context(snapshot: Snapshot) -> ExtractionContext:
    conn, auth = snapshot.conn, snapshot.auth

    def get_known_classes(names: Collection[str]) -> dict[str, str | None]:
        entities_by_name = entities.find_entities_by_names(conn, auth.kb, names)
        return {name: matches[0].class_key for name, matches in entities_by_name.items() if not matches[0].retired}

    return ExtractionContext(
        ontology=snapshot.ontology,
        get_known_classes=get_known_classes,
        speaker=auth.user.name if auth.user else None,
        own_entity=auth.knowledge_base.own_entity,
        get_pattern_feedback=lambda patterns: load_pattern_feedback(conn, auth.kb, patterns),
        locale=load_locale(conn, auth.kb),
    )
