"""Commands that manage rules."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graph.errors import InvalidInputError
from server.cli.console import DRY_RUN_MESSAGE, DryRunOption, JsonOption, KbArgument, open_as_operator, print_result

if TYPE_CHECKING:
    from graph.auth.permissions import AuthContext
    from graph.db.connection import Connection
    from graph.model.ids import IdCodec
    from graph.query.rules import Rule
    from graph.services.rules import RuleResult

commands = typer.Typer()
rule_commands = typer.Typer(help="Rules that derive facts.", no_args_is_help=True)
commands.add_typer(rule_commands, name="rule")

MAX_RULE_FILE_BYTES = 100_000
_MAX_EXAMPLES_SHOWN = 5

RuleArgument = Annotated[str, typer.Argument(metavar="RULE", help="The rule's id or name.")]
LimitOption = Annotated[int | None, typer.Option(help="Stop the rule if it would have more conclusions than this.")]


@rule_commands.command("add")
def add_rule(
    kb: KbArgument,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="The rule in JSON, or - for standard input.")],
    replaces: Annotated[str | None, typer.Option(help="Save as a new version of this rule (id or name).")] = None,
    limit: LimitOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add a business rule, and derive its conclusions."""
    from graph.services import rules

    definition = _parse_rule_file(file.read(MAX_RULE_FILE_BYTES + 1))
    with open_as_operator(kb) as (conn, auth):
        rule_id = _resolve_rule(conn, auth, replaces).id if replaces else None
        result = rules.save_rule(conn, auth, definition, rule_id, max_conclusions=limit, preview=dry_run)
    _print_rule_result(as_json, auth.knowledge_base.ids, result, dry_run=dry_run)


@rule_commands.command("list")
def list_rules(kb: KbArgument, as_json: JsonOption = False) -> None:
    """List the business rules and the ontology's axioms, with their numbers of conclusions."""
    from graph.query import rules
    from graph.query.snapshot import open_snapshot

    with open_as_operator(kb) as (conn, auth):
        snapshot = open_snapshot(conn, auth)
        all_rules = rules.list_rules(snapshot)
        counts = rules.count_conclusions_by_rule(snapshot, [rule.id for rule in all_rules])
        values = [
            _serialize_rule(snapshot.ids, rule, rules.describe_rule(snapshot, rule), counts[rule.id])
            for rule in all_rules
        ]
    print_result(as_json, values, [line for value in values for line in _format_rule(value)] or "There are no rules.")


@rule_commands.command("remove")
def remove_rule(kb: KbArgument, reference: RuleArgument, as_json: JsonOption = False) -> None:
    """Remove a business rule and its conclusions. They remain in the history."""
    from graph.services import rules

    with open_as_operator(kb) as (conn, auth):
        rule = _resolve_rule(conn, auth, reference)
        rules.remove_rule(conn, auth, rule.id)
    print_result(as_json, {"id": auth.knowledge_base.ids.encode("rule", rule.id)}, f"Removed {rule.name}.")


@rule_commands.command("resume")
def resume_rule(
    kb: KbArgument, reference: RuleArgument, limit: LimitOption = None, as_json: JsonOption = False
) -> None:
    """Restart a stopped rule, or change any rule's limit."""
    from graph.services import rules

    with open_as_operator(kb) as (conn, auth):
        result = rules.resume_rule(conn, auth, _resolve_rule(conn, auth, reference).id, max_conclusions=limit)
    _print_rule_result(as_json, auth.knowledge_base.ids, result)


def _resolve_rule(conn: Connection, auth: AuthContext, reference: str) -> Rule:
    from graph.query.rules import resolve_rule
    from graph.query.snapshot import open_snapshot

    return resolve_rule(open_snapshot(conn, auth), reference)


def _parse_rule_file(content: bytes) -> Any:
    if len(content) > MAX_RULE_FILE_BYTES:
        raise InvalidInputError(f"The rule file exceeds the limit of {MAX_RULE_FILE_BYTES:,} bytes.")
    try:
        return json.loads(content, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The rule file is not valid JSON in UTF-8 or UTF-16: {error}.") from None


def _print_rule_result(as_json: bool, ids: IdCodec, result: RuleResult, *, dry_run: bool = False) -> None:
    value = _serialize_rule(ids, result.rule, result.description, result.conclusions.total_count)
    examples = [str(example) for example in result.conclusions.derived_facts[:_MAX_EXAMPLES_SHOWN]]
    lines = [*_format_rule(value), *(f"    - {example}" for example in examples), *result.warnings]
    if dry_run:
        lines.append(DRY_RUN_MESSAGE)
    print_result(as_json, value | {"examples": examples, "warnings": result.warnings}, lines)


def _serialize_rule(ids: IdCodec, rule: Rule, description: str, conclusion_count: int) -> dict[str, Any]:
    return {
        "id": ids.encode("rule", rule.id),
        "version": rule.version,
        "kind": rule.kind,
        "name": rule.name,
        "description": description,
        "definition": rule.definition,
        "conclusions": conclusion_count,
        "limit": rule.max_conclusions,
        "stopped": rule.stop_reason,
    }


def _format_rule(value: dict[str, Any]) -> list[str]:
    state = f"Stopped. {value['stopped']}" if value["stopped"] else f"Conclusions: {value['conclusions']:,}"
    return [
        f"{value['id']}  {value['name']} (version {value['version']})",
        f"    {value['description']}",
        f"    {state}",
    ]
