"""Commands that check the ledger, and that change facts and entities."""

from typing import Annotated

import typer

from graph.errors import InvalidStateError
from server.cli.console import JsonOption, KbArgument, ReasonOption, open_as_operator, open_connection, print_result

commands = typer.Typer()
fact_commands = typer.Typer(help="Facts in the graph.", no_args_is_help=True)
entity_commands = typer.Typer(help="Entities in the graph.", no_args_is_help=True)
commands.add_typer(fact_commands, name="fact")
commands.add_typer(entity_commands, name="entity")


@commands.command("check")
def check_consistency(
    kb: Annotated[
        str | None, typer.Argument(metavar="[KB]", help="The knowledge base to check.  [default: all]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Verify the ledger's invariants and recompute every fact. Writes are blocked during the check."""
    from graph.auth import knowledge_bases
    from graph.services.consistency import find_violations

    with open_connection() as conn:
        references = [kb] if kb else [str(item.id) for item in knowledge_bases.list_knowledge_bases(conn)]
        auth_contexts = [knowledge_bases.open_as_operator(conn, reference) for reference in references]
        violations = [
            f"{auth.knowledge_base.name}: {violation}"
            for auth in auth_contexts
            for violation in find_violations(conn, auth)
        ]
    if violations:
        raise InvalidStateError("\n".join(violations))
    kb_ids = [auth.knowledge_base.id for auth in auth_contexts]
    print_result(as_json, {"checked": kb_ids}, f"Knowledge bases checked: {len(kb_ids)}. No violations.")


@fact_commands.command("retract")
def retract_fact(kb: KbArgument, fact_id: str, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Retract a fact as incorrect. It remains in the history."""
    from graph.services import facts

    with open_as_operator(kb) as (conn, auth):
        facts.retract_fact(conn, auth, auth.knowledge_base.ids.decode("fact", fact_id), reason=reason)
    print_result(as_json, {"id": fact_id}, "Retracted.")


@entity_commands.command("merge")
def merge_entities(
    kb: KbArgument, source: str, target: str, reason: ReasonOption = None, as_json: JsonOption = False
) -> None:
    """Merge SOURCE into TARGET. Each is an entity's id or name."""
    from graph.query.entity_lookup import resolve_entity
    from graph.query.snapshot import open_snapshot
    from graph.services import entities

    with open_as_operator(kb) as (conn, auth):
        snapshot = open_snapshot(conn, auth)
        source_entity, target_entity = resolve_entity(snapshot, source), resolve_entity(snapshot, target)
        entities.merge_entities(conn, auth, source_entity.id, target_entity.id, reason=reason)
    source_id = snapshot.ids.encode("entity", source_entity.id)
    target_id = snapshot.ids.encode("entity", target_entity.id)
    text = (
        f"Merged {source_entity.name} into {target_entity.name}. To undo: "
        f"hitherto entity unmerge {auth.knowledge_base.id} {source_id}"
    )
    print_result(as_json, {"source_id": source_id, "target_id": target_id}, text)


@entity_commands.command("unmerge")
def unmerge_entity(kb: KbArgument, source_id: str, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Undo the merge of SOURCE_ID, which regains its own facts."""
    from graph.services import entities

    with open_as_operator(kb) as (conn, auth):
        entities.unmerge_entity(conn, auth, auth.knowledge_base.ids.decode("entity", source_id), reason=reason)
    print_result(as_json, {"id": source_id}, "Unmerged.")
