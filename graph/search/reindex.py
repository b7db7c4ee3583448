"""Reindexing: the next generation of postings and vectors is built alongside the active one, then replaces it."""

from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.auth.rate_limits import check_write_quota
from graph.db.connection import Connection
from graph.documents.chunking import prepend_headings
from graph.errors import InvalidStateError
from graph.jobs import queue
from graph.search import embeddings, indexing, postings, vectors


def start_reindex(conn: Connection, auth: AuthContext, *, model: str | None = None) -> queue.Job:
    """Queue a reindex job, switching to the embedding `model` if given. If one is already running, return that job."""
    auth.require_permission("administer" if model else "propose")
    check_write_quota(conn, auth)
    if model:
        embeddings.load_embedder(model)
    with conn.transaction():
        query = "INSERT INTO search_indexes (kb, model) VALUES (%s, %s) ON CONFLICT DO NOTHING"
        conn.execute(query, [auth.kb, model or indexing.get_embedding_model_name(conn, auth.kb)])
        index_row = indexing.get_index_row(conn, auth.kb, lock=True)
        if running_jobs := queue.list_unfinished_jobs(conn, auth.kb, "reindex"):
            running_model = running_jobs[0].options["model"]
            if model not in (None, running_model):
                raise InvalidStateError(
                    f"A reindex with the model {running_model} is in progress. Wait for it before switching to {model}."
                )
            return running_jobs[0]
        job_id = queue.create_job(conn, auth, "reindex", index_row.last_passage, model=model or index_row.model)
        if not auth.token:
            audit_log.record_action(conn, auth, "index.rebuild")
    return queue.get_job(conn, auth.kb, job_id)


def run_reindex_step(conn: Connection, job: queue.Job) -> bool:
    # The generation is derived from the job id, so it cannot contain rows left by an earlier job.
    generation, model_name = job.id + 1, job.options["model"]
    index_row = indexing.get_index_row(conn, job.kb)
    if index_row.generation > generation:
        raise InvalidStateError(f"Reindex job {job.id} was superseded by a later reindex.")
    if index_row.generation == generation:
        for table in ("postings", "vectors"):
            conn.execute(f"DELETE FROM {table} WHERE kb = %s AND generation < %s", [job.kb, generation])
        return False
    through_id = min(job.done + indexing.PASSAGES_PER_STEP, index_row.last_passage)
    passage_vectors = vectors.embed_missing_passages(
        conn, job.kb, generation, embeddings.load_embedder(model_name), job.done, through_id
    )
    passage_terms = _analyze_stored_passages(conn, job.kb, job.done, through_id)
    with conn.transaction():
        locked_row = indexing.get_index_row(conn, job.kb, lock=True)
        if locked_row.epoch != index_row.epoch:  # a concurrent erasure changed the index
            return True
        postings.insert_postings(conn, job.kb, generation, passage_terms)
        vectors.insert_vectors(conn, job.kb, generation, 1, passage_vectors)
        queue.update_progress(conn, job, through_id, locked_row.last_passage)
        if locked_row.last_passage - through_id <= indexing.PASSAGES_PER_STEP and through_id == index_row.last_passage:
            _activate_generation(conn, job, generation, through_id, locked_row.last_passage)
    return True


def _activate_generation(
    conn: Connection, job: queue.Job, generation: int, embedded_through: int, last_passage: int
) -> None:
    """Switch to `generation`.

    Passages added during the last step get postings here, and vectors from an embedding job.
    """
    postings.insert_postings(
        conn, job.kb, generation, _analyze_stored_passages(conn, job.kb, embedded_through, last_passage)
    )
    conn.execute(
        """
        UPDATE search_indexes SET generation = %s, model = %s, embedded_through = %s, revision = revision + 1,
                                  epoch = gen_random_uuid() WHERE kb = %s
        """,
        [generation, job.options["model"], embedded_through, job.kb],
    )
    queue.update_progress(conn, job, last_passage, last_passage)
    indexing.enqueue_embedding_job(conn, queue.get_job_auth(conn, job), indexing.get_index_row(conn, job.kb))


def _analyze_stored_passages(
    conn: Connection, kb: int, after_id: int, through_id: int
) -> list[tuple[int, postings.TermCounts]]:
    rows = conn.execute(
        """
        SELECT id, heading, text, CASE WHEN seq = 0 THEN (
            SELECT path FROM document_at(kb, document_id, recorded_at) WHERE kind <> 'note') END AS path
        FROM passages WHERE kb = %s AND id > %s AND id <= %s ORDER BY id
        """,
        [kb, after_id, through_id],
    )
    return [(row.id, postings.analyze_passage(prepend_headings(row.heading, row.text), row.path)) for row in rows]
