"""Commands that rebuild and evaluate the search index."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graph.errors import InvalidInputError, UnavailableError
from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result
from server.cli.progress import create_progress_bar, run_job_with_progress

if TYPE_CHECKING:
    from graph.search.evaluation import EvaluationCase

commands = typer.Typer()


@commands.command("reindex")
def reindex_documents(
    kb: KbArgument,
    model: Annotated[str | None, typer.Option(help="Switch to this embedding model (hub name or directory).")] = None,
    as_json: JsonOption = False,
) -> None:
    """Rebuild the search index. The current index serves queries until the new one is complete."""
    from graph.search import indexing, reindex

    with open_as_operator(kb) as (conn, auth), create_progress_bar() as progress:
        job = reindex.start_reindex(
            conn, auth, model=str(Path(model).resolve()) if model and Path(model).is_dir() else model
        )
        if error := run_job_with_progress(conn, job, progress).error:
            raise UnavailableError(f"The index was not rebuilt: {error}")
        status = indexing.get_index_status(conn, auth)
    print_result(as_json, status.to_json(), f"Reindexed {status.passage_count:,} passages with {status.model_name}.")


@commands.command("evaluate")
def evaluate_search(
    kb: KbArgument,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help='JSON Lines of {"query", "expected"}.')],
    k: Annotated[int, typer.Option("-k", min=1, max=100, help="The number of top documents to score.")] = 10,
    hybrid_alpha: Annotated[float | None, typer.Option(min=0, max=1, help="0: keyword only; 1: vector only.")] = None,
    rerank: Annotated[bool, typer.Option("--rerank", help="Use the cross-encoder.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure search: MRR, recall and nDCG, with each query's rank. `expected` is a path or id, or a list of them."""

    from graph.query.snapshot import open_snapshot
    from graph.search import evaluation, ranking

    cases = _read_evaluation_cases(file)
    alpha = ranking.DEFAULT_ALPHA if hybrid_alpha is None else hybrid_alpha
    with open_as_operator(kb) as (conn, auth):
        report = evaluation.evaluate_search(open_snapshot(conn, auth), cases, k=k, alpha=alpha, rerank=rerank)
    lines = [f"{result.rank or '-':>4}  {result.query}" for result in report.results]
    value = {
        "k": k,
        **report.mean_metrics,
        "queries": [result.to_json() for result in report.results],
        "notes": report.notes,
    }
    print_result(as_json, value, [*lines, *report.notes, *str(report).splitlines()])


def _read_evaluation_cases(file: Path) -> list[EvaluationCase]:
    """Parse `file` as a JSON array or as JSON Lines."""
    from extract.readers.encoding import decode_text
    from graph.search.evaluation import EvaluationCase
    from server.mcp.arguments import decode_json_string
    from server.mcp.tools.documents import RetrievalTestCase

    text = decode_text(file.read_bytes())
    parsed = decode_json_string(text)
    rows = parsed if isinstance(parsed, list) else [line for line in text.split("\n") if line.strip()]
    cases = []
    for case_number, row in enumerate(rows, 1):
        try:
            test_case = RetrievalTestCase.parse_input(row)
            cases.append(EvaluationCase(test_case.query, test_case.expected))
        except InvalidInputError as error:
            raise InvalidInputError(f"Test case {case_number}: {error}") from None
    return cases
