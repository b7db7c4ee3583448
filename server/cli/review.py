"""Commands that list, edit, confirm and reject proposals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from graph.errors import InvalidInputError, InvalidStateError
from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result

if TYPE_CHECKING:
    from graph.auth.permissions import AuthContext
    from graph.db.connection import Connection
    from graph.model.ontology import Ontology
    from graph.review.proposals import Proposal
    from graph.services.review import ReviewResult

commands = typer.Typer()
review_commands = typer.Typer(help="Proposals that are pending review.", no_args_is_help=True)
commands.add_typer(review_commands, name="review")

ProposalIdsArgument = Annotated[list[str], typer.Argument(metavar="ID...")]
UnattendedOption = Annotated[
    bool, typer.Option("--unattended", help="Allow the decision without a terminal. Activity records this.")
]

_PAGE_SIZE = 1_000


@review_commands.command("list")
def list_proposals(
    kb: KbArgument,
    status: Annotated[
        Literal["pending", "support", "confirmed", "rejected"],
        typer.Option(help="The status to list. `support` means repeats of known facts."),
    ] = "pending",
    agent: Annotated[str | None, typer.Option(help="The name or id of the token that made the proposal.")] = None,
    document: Annotated[str | None, typer.Option(help="The id or path of the source document.")] = None,
    predicate: Annotated[str | None, typer.Option(help="A predicate's key or label.")] = None,
    entity: Annotated[str | None, typer.Option(help="The name or alias of the subject or object.")] = None,
    confidence: Annotated[
        Literal["high", "medium", "low"] | None, typer.Option(help="85% or more, 60% to 85%, or under 60%.")
    ] = None,
    order: Annotated[
        Literal["oldest", "priority"], typer.Option(help="`priority` is the order of the Review page.")
    ] = "oldest",
    as_json: JsonOption = False,
) -> None:
    """List proposals. By default, all pending ones, oldest first."""
    from graph.documents.queries import resolve_document
    from graph.query.snapshot import open_snapshot
    from graph.review import priority, provenance, queries
    from graph.text import make_term_key

    with open_as_operator(kb) as (conn, auth):
        snapshot = open_snapshot(conn, auth)
        if predicate:  # a proposal may use a predicate that is not in the ontology yet
            term = snapshot.ontology.find_predicate(predicate)
            predicate = term.key if term else make_term_key(predicate)
        filters = queries.ProposalFilter(
            status,
            provenance.resolve_proposer(snapshot, agent).token_id if agent else None,
            resolve_document(snapshot, document).id if document else None,
            predicate,
            *queries.CONFIDENCE_RANGES[confidence],
            entity_name=entity,
        )
        proposals: list[Proposal] = []
        if order == "priority":
            items = priority.rank_proposals(snapshot, filters, limit=None).items
            proposals = queries.get_proposals(snapshot, [proposal.id for item in items for proposal in item.proposals])
        else:
            last_id = 0
            while page := queries.list_proposals(snapshot, filters, after=last_id, limit=_PAGE_SIZE):
                proposals += page
                last_id = page[-1].id
    empty_message = "No proposals are pending." if filters == queries.ProposalFilter() else "No proposals match."
    _print_proposals(as_json, auth, snapshot.ontology, proposals, empty_message)


@review_commands.command("edit")
def edit_proposal(
    kb: KbArgument,
    id: Annotated[str, typer.Argument(metavar="ID")],
    subject: Annotated[str | None, typer.Option(help="The subject's name.")] = None,
    subject_class: Annotated[str | None, typer.Option(help="The class of a new subject.")] = None,
    predicate: Annotated[str | None, typer.Option(help="A predicate's key or label.")] = None,
    object: Annotated[str | None, typer.Option("--object", "--value", help="The object's name, or a value.")] = None,
    object_class: Annotated[str | None, typer.Option(help="The class of a new object.")] = None,
    unit: Annotated[str | None, typer.Option(help="The value's unit.")] = None,
    valid_from: Annotated[str | None, typer.Option("--from", help="The start date. Empty text removes it.")] = None,
    valid_to: Annotated[
        str | None, typer.Option("--until", help="The end date, or `unknown`. Empty text removes it.")
    ] = None,
    qualifiers: Annotated[
        list[str] | None,
        typer.Option("--qualifier", metavar="KEY=VALUE", help="Set a qualifier. An empty value removes it."),
    ] = None,
    action: Annotated[Literal["add", "end", "correct"] | None, typer.Option(help="What the sentence does.")] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Also confirm the edited proposal.")] = False,
    unattended: UnattendedOption = False,
    as_json: JsonOption = False,
) -> None:
    """Edit an undecided proposal. Fields that are not given keep their values."""
    from graph.query.snapshot import open_snapshot
    from graph.review import queries
    from graph.services import review
    from web.fact_form import edit_statement

    fields = {
        "subject": subject, "subject_class": subject_class, "predicate": predicate, "object": object,
        "object_class": object_class, "unit": unit, "valid_from": valid_from, "valid_to": valid_to, "action": action,
    }  # fmt: skip
    changes = {name: value for name, value in fields.items() if value is not None}
    if not (changes or qualifiers):
        raise InvalidInputError("No change was given. Pass at least one option, such as --subject or --from.")
    if invalid_qualifiers := [qualifier for qualifier in qualifiers or () if "=" not in qualifier]:
        raise InvalidInputError(f"--qualifier is {invalid_qualifiers[0]!r}; it must be KEY=VALUE.")
    details = {key: value for key, _, value in (qualifier.partition("=") for qualifier in qualifiers or ())}

    def apply_edit(conn: Connection, auth: AuthContext, proposal_ids: list[int]) -> ReviewResult:
        snapshot = open_snapshot(conn, auth)
        [proposal] = queries.get_proposals(snapshot, proposal_ids)
        statement = edit_statement(proposal.statement, changes, details, snapshot)
        return review.edit_proposal(conn, auth, proposal.id, statement, confirm=confirm)

    _decide_proposals(apply_edit, kb, [id], unattended, as_json)


@review_commands.command("confirm")
def confirm_proposals(
    kb: KbArgument,
    ids: ProposalIdsArgument,
    unattended: UnattendedOption = False,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="The interpretation of an ambiguous date such as 6/3/2024.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Confirm proposals, which adds their facts to the graph."""
    from graph.services import review

    _decide_proposals(partial(review.confirm_proposals, date_order=date_order), kb, ids, unattended, as_json)


@review_commands.command("reject")
def reject_proposals(
    kb: KbArgument, ids: ProposalIdsArgument, unattended: UnattendedOption = False, as_json: JsonOption = False
) -> None:
    """Reject proposals. The same statement is not queued again."""
    from graph.services import review

    _decide_proposals(review.reject_proposals, kb, ids, unattended, as_json)


def _decide_proposals(
    decide: Callable[[Connection, AuthContext, list[int]], ReviewResult],
    kb: str,
    public_ids: list[str],
    unattended: bool,
    as_json: bool,
) -> None:
    from graph.review.decisions import AmbiguousDateError

    with open_as_operator(kb) as (conn, auth):
        if auth.unattended and not unattended:
            raise InvalidStateError(
                "Standard input is not a terminal, and a user must decide proposals. "
                "Run this in a terminal, or pass --unattended."
            )
        proposal_ids = [auth.knowledge_base.ids.decode("proposal", public_id) for public_id in public_ids]
        try:
            result = decide(conn, replace(auth, unattended=unattended), proposal_ids)
        except AmbiguousDateError as error:
            public_id = auth.knowledge_base.ids.encode("proposal", error.proposal_id)
            raise InvalidStateError(f"{public_id}: {error} Pass --date-order. Nothing was confirmed.") from None
    _print_proposals(as_json, auth, result.ontology, result.proposals)


def _print_proposals(
    as_json: bool, auth: AuthContext, ontology: Ontology, proposals: list[Proposal], empty_message: str = ""
) -> None:
    values: list[dict[str, Any]] = [proposal.to_json(auth.knowledge_base.ids) for proposal in proposals]
    temporal = {key: ontology.get_canonical_predicate(key).temporal for key in ontology.predicates}
    lines = []
    for value, proposal in zip(values, proposals, strict=True):
        valid_time = proposal.statement.format_valid_time(temporal.get(value["predicate"], "state"))
        statement = f"{value['action']} {value['subject']} | {value['predicate']} | {value['object']}"
        lines += [f"{value['id']}  {value['status']}: {statement}  {valid_time}", f"    {value['sentence']}"]
        interpretations = proposal.statement.date_interpretations
        lines += [
            f"    --date-order {order}: {interpretation.format_dates()}"
            for order, interpretation in interpretations.items()
        ]
    print_result(as_json, values, lines or empty_message)
