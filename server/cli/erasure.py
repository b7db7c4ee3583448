"""Commands that permanently erase documents, entities and knowledge bases."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from graph.errors import InvalidStateError
from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result

if TYPE_CHECKING:
    from graph.auth.permissions import AuthContext
    from graph.services.erasure import ErasureResult

commands = typer.Typer()
erase_commands = typer.Typer(help="Permanently remove data from all history.", no_args_is_help=True)
commands.add_typer(erase_commands, name="erase")

YesOption = Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")]
PreviewOption = Annotated[bool, typer.Option("--preview", help="Report what would be erased, and erase nothing.")]
ExpectOption = Annotated[
    str | None, typer.Option(metavar="FINGERPRINT", help="Erase only if the result equals that of this preview.")
]


@erase_commands.command("document")
def erase_document(
    kb: KbArgument,
    document_id: str,
    preview: PreviewOption = False,
    expect: ExpectOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase a document, note or fact file, and the facts that only it supports."""
    from graph.services import erasure

    with open_as_operator(kb) as (conn, auth):
        internal_id = auth.knowledge_base.ids.decode("document", document_id)
        _confirm_and_erase(
            auth,
            partial(erasure.erase_document, conn, auth, internal_id),
            preview,
            expect,
            yes,
            as_json,
        )


@erase_commands.command("entity")
def erase_entity(
    kb: KbArgument,
    entity: Annotated[str, typer.Argument(help="The entity's id or name.")],
    document: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Also erase this document. Repeatable.")
    ] = None,
    preview: PreviewOption = False,
    expect: ExpectOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase an entity with its names, facts and proposals, and the notes that mention only it."""
    from graph.query import entity_lookup
    from graph.query.snapshot import open_snapshot
    from graph.services import erasure

    with open_as_operator(kb) as (conn, auth):
        entity_id = entity_lookup.resolve_entity(open_snapshot(conn, auth), entity).id
        document_ids = [auth.knowledge_base.ids.decode("document", id) for id in document or ()]
        _confirm_and_erase(
            auth,
            partial(erasure.erase_entity, conn, auth, entity_id, document_ids),
            preview,
            expect,
            yes,
            as_json,
        )


@erase_commands.command("base")
def erase_knowledge_base(kb: KbArgument, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Delete a knowledge base with all its history."""
    from graph.services import erasure

    with open_as_operator(kb) as (conn, auth):
        if not yes:
            _require_confirmation(auth, f"Delete the knowledge base {auth.knowledge_base.name!r} and all its history")
        erasure.erase_knowledge_base(conn, auth)
    print_result(as_json, {"id": auth.knowledge_base.id}, f"Deleted {auth.knowledge_base.name}.")


def _confirm_and_erase(
    auth: AuthContext,
    run_erasure: Callable[..., ErasureResult],
    preview: bool,
    fingerprint: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    if not (preview or yes):
        if not (as_json or auth.unattended):
            result = run_erasure(preview=True, expected_fingerprint=fingerprint)
            _print_erasure_result(auth, result, "Would erase", as_json)
            fingerprint = result.fingerprint
        _require_confirmation(auth, "Erase this permanently")
    result = run_erasure(preview=preview, expected_fingerprint=fingerprint)
    _print_erasure_result(auth, result, "Would erase" if preview else "Erased", as_json)


def _require_confirmation(auth: AuthContext, question: str) -> None:
    if auth.unattended:
        raise InvalidStateError(
            "Erasure cannot be undone, and standard input is not a terminal. Pass --yes to confirm."
        )
    typer.confirm(f"{question}? It cannot be undone", abort=True, err=True)


def _print_erasure_result(auth: AuthContext, result: ErasureResult, verb: str, as_json: bool) -> None:
    documents, mentions = (
        [{"id": auth.knowledge_base.ids.encode("document", id), "path": path} for id, path in id_path_pairs]
        for id_path_pairs in (result.documents, result.mentions)
    )
    lines = [f"{verb}: " + ", ".join(f"{label} {count:,}" for label, count in result.counts.items()) + "."]
    lines += [f"  {document['id']}  {document['path']}" for document in documents]
    lines += [f"  {name}" for name in result.entities]
    if mentions:
        lines.append("These documents also mention it, and remain unless you erase them too:")
    lines += [f"  {document['id']}  {document['path']}" for document in mentions]
    if result.other_mentions:
        lines += ["These may also mention it, and remain:", *(f"  {mention}" for mention in result.other_mentions)]
    lines.append(f"Fingerprint: {result.fingerprint}")
    value = {
        "counts": result.counts,
        "documents": documents,
        "entities": result.entities,
        "mentions": mentions,
        "other_mentions": result.other_mentions,
        "fingerprint": result.fingerprint,
    }
    print_result(as_json, value, lines)
