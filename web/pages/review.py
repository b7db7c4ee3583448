"""The review queue of proposals, grouped by sentence, and review decisions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Form, Query, Response
from pydantic import Field

from graph.errors import InvalidInputError, InvalidStateError
from graph.model.time_values import format_rfc3339, parse_instant
from graph.query.snapshot import Snapshot, open_snapshot
from graph.review import decisions, entity_linking, names, priority, provenance, queries
from graph.review.concurrency import ProposalVersions
from graph.review.entity_linking import LinkCandidate
from graph.review.names import NameCorrection
from graph.review.priority import Priority
from graph.review.proposals import EntityReference, Proposal, ProposalStatus, Quote
from graph.review.repeats import ReviewItem, fold_repeats
from graph.services import review
from web.context import KnowledgeBasePageContext
from web.dependencies import EditorContext, RequestedSnapshot, ViewerContext
from web.pages.review_queues import render_queue
from web.parameters import Integer, Parameters, QueryList, Text

router = APIRouter(prefix="/kb/{kb_id}/review")

PAGE_SIZE = 25
MAX_PREVIEWS = 8
MAX_LINK_CANDIDATES = 3


class ProposalQuery(Parameters):
    """Priority order pages by `offset` within the ranking at `ranked_at`; oldest-first order pages by `after`."""

    status: ProposalStatus = "pending"
    agent: UUID | None = None
    document: Text = ""
    predicate: Text = ""
    confidence: Literal["high", "medium", "low"] | None = None
    entity: Text = ""
    order: Literal["priority", "oldest"] = "priority"
    after: Integer = 0
    offset: Integer = 0
    ranked_at: Text = ""


class DecisionForm(Parameters):
    """With the decision "confirm", the proposals in `rejected_ids` are rejected in the same transaction."""

    decision: Literal["confirm", "both", "reject", "reopen", "undo"] | None = Field(None, alias="verdict")
    proposal_ids: tuple[Text, ...] = Field((), alias="id")
    rejected_ids: tuple[Text, ...] = Field((), alias="rejected")
    versions: tuple[Text, ...] = Field((), alias="version")


@dataclass(frozen=True)
class Sentence:
    quote: Quote
    items: list[ReviewItem]
    priority: Priority

    @property
    def proposals(self) -> list[Proposal]:
        return [item.proposal for item in self.items]

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        return [span for proposal in self.proposals for span in proposal.quotes[0].spans]


@dataclass(frozen=True)
class ProposalPreview:
    proposal: Proposal
    confirmation: review.ConfirmationPreview | None
    error: str | None
    ambiguous_references: list[tuple[str, EntityReference, list[LinkCandidate]]]
    """The role, reference and candidates of each subject or object whose name matches no single entity."""


@router.get("")
def list_proposals(
    ctx: ViewerContext, snapshot: RequestedSnapshot, query: Annotated[ProposalQuery, Query()]
) -> Response:
    document_id = ctx.decode_optional_id("document", query.document)
    proposal_filter = queries.ProposalFilter(
        query.status, query.agent, document_id, query.predicate or None, *queries.CONFIDENCE_RANGES[query.confidence],
        entity_name=query.entity or None,
    )  # fmt: skip
    is_ranked = query.status == "pending" and query.order == "priority" and not query.after
    load_page = _load_ranked_page if is_ranked else _load_oldest_page
    sentences, next_url = load_page(ctx, snapshot, proposal_filter, query)
    if ctx.is_htmx:
        return ctx.render("review/sentences.html", snapshot=snapshot, sentences=sentences, next_url=next_url)
    filter_options = _load_filter_options(snapshot, sentences, document_id, query.predicate)
    return render_queue(ctx, snapshot, "review/review.html", sentences=sentences, next_url=next_url, **filter_options)


@router.get("/cards")
def refresh_cards(ctx: ViewerContext, id: QueryList = ()) -> Response:
    return render_cards(ctx, ctx.decode_ids("proposal", id))


@router.get("/forecasts")
def preview_confirmations(ctx: EditorContext, snapshot: RequestedSnapshot, id: QueryList = ()) -> Response:
    """Preview each confirmation. A preview briefly locks the clock, so the page requests only its visible cards."""
    proposals = queries.get_proposals(snapshot, ctx.decode_ids("proposal", id, MAX_PREVIEWS))
    undecided = [proposal for proposal in proposals if proposal.status in decisions.UNDECIDED_STATUSES]
    previews = [_build_preview(snapshot, proposal) for proposal in undecided]
    return ctx.render("review/previews.html", snapshot=snapshot, previews=previews)


@router.post("")
def decide_proposals(ctx: EditorContext, form: Annotated[DecisionForm, Form()]) -> Response:
    if form.decision == "undo":
        proposals = review.undo_last_decision(ctx.conn, ctx.auth).proposals
        message = f"Your decision on {_describe_proposals(proposals)} is undone."
        return render_cards(ctx, [proposal.id for proposal in proposals], message=message)
    proposal_ids = ctx.decode_ids("proposal", form.proposal_ids)
    rejected_ids = ctx.decode_ids("proposal", form.rejected_ids) if form.decision == "confirm" else []
    if not (form.decision and (proposal_ids or rejected_ids)):
        raise InvalidInputError("The fields 'id' and 'verdict' are required. Choose a proposal and a decision.")
    if set(proposal_ids) & set(rejected_ids):
        raise InvalidInputError("A proposal is listed in both 'id' and 'rejected'. List it once.")
    versions = parse_versions(ctx, form.versions)
    match form.decision:
        case "confirm" if rejected_ids:
            result = review.decide_group(ctx.conn, ctx.auth, proposal_ids, rejected_ids, versions)
        case "confirm":
            result = review.confirm_proposals(ctx.conn, ctx.auth, proposal_ids, versions)
        case "both":
            result = review.confirm_keeping_both(ctx.conn, ctx.auth, proposal_ids[0], proposal_ids[1:], versions)
        case "reject":
            result = review.reject_proposals(ctx.conn, ctx.auth, proposal_ids, versions)
        case "reopen":
            result = review.reopen_proposals(ctx.conn, ctx.auth, proposal_ids, versions)
    skipped_count = len(proposal_ids) + len(rejected_ids) - len(result.proposals)
    message = f"Another user changed {skipped_count} of these first, and that change stands." if skipped_count else ""
    return render_cards(ctx, proposal_ids + rejected_ids, message=message)


def parse_versions(ctx: KnowledgeBasePageContext, values: Sequence[str]) -> ProposalVersions:
    """Parse the `version` fields of cards. Each is a proposal's public id, "@" and a transaction time."""
    pairs = (value.partition("@") for value in values)
    return {ctx.ids.decode("proposal", public_id): parse_instant(time, "version")[0] for public_id, _, time in pairs}


def render_cards(
    ctx: KnowledgeBasePageContext,
    proposal_ids: Sequence[int],
    *,
    message: str = "",
    corrections: Iterable[NameCorrection] = (),
) -> Response:
    """Render the current cards of `proposal_ids` for the page's script, or redirect a plain form to the queue.

    Each of `corrections` that applies to pending proposals is suggested.
    """
    if not ctx.is_htmx:
        return ctx.redirect(ctx.build_url("review"), message)
    snapshot = open_snapshot(ctx.conn, ctx.auth)
    items = fold_repeats(queries.get_proposals(snapshot, proposal_ids))
    suggestions = [
        (correction, count)
        for correction in corrections
        if (count := len(names.build_corrected_proposals(snapshot, correction)))
    ]
    return ctx.render("review/cards.html", snapshot=snapshot, items=items, suggestions=suggestions, message=message)


def _describe_proposals(proposals: list[Proposal]) -> str:
    statement = proposals[0].statement
    text = f"“{statement.subject.name} {statement.predicate.replace('_', ' ')} {statement.object_text}”"
    return f"{text} and {len(proposals) - 1:,} more" if len(proposals) > 1 else text


def _load_ranked_page(
    ctx: KnowledgeBasePageContext, snapshot: Snapshot, proposal_filter: queries.ProposalFilter, query: ProposalQuery
) -> tuple[list[Sentence], str | None]:
    """Return a page and the next page's URL. Later pages reuse the first one's ranking, as decisions shift it."""
    ranked_at = parse_instant(query.ranked_at, "ranked_at")[0] if query.ranked_at else snapshot.as_of
    ranking = priority.rank_proposals(open_snapshot(ctx.conn, ctx.auth, as_of=ranked_at), proposal_filter)
    end = query.offset + PAGE_SIZE
    proposal_ids = [proposal.id for item in ranking.items[query.offset : end] for proposal in item.proposals]
    has_more = end < len(ranking.items)
    next_url = ctx.build_current_url(offset=end, ranked_at=format_rfc3339(ranked_at)) if has_more else None
    return _group_by_sentence(queries.get_proposals(snapshot, proposal_ids), ranking.priorities), next_url


def _load_oldest_page(
    ctx: KnowledgeBasePageContext, snapshot: Snapshot, proposal_filter: queries.ProposalFilter, query: ProposalQuery
) -> tuple[list[Sentence], str | None]:
    proposals = queries.list_proposals(snapshot, proposal_filter, after=query.after, limit=PAGE_SIZE + 1)
    next_url = ctx.build_current_url(after=proposals[PAGE_SIZE - 1].id) if len(proposals) > PAGE_SIZE else None
    return _group_by_sentence(proposals[:PAGE_SIZE], {}), next_url


def _group_by_sentence(proposals: list[Proposal], priorities: dict[int, Priority]) -> list[Sentence]:
    def get_sentence_key(item: ReviewItem) -> tuple[int, int, int]:
        quote = item.proposal.quotes[0]
        return quote.document_id, quote.version, quote.start

    def get_priority(items: list[ReviewItem]) -> Priority:
        return max(priorities.get(proposal.id, Priority.NORMAL) for item in items for proposal in item.proposals)

    groups = [list(group) for _, group in groupby(fold_repeats(proposals), get_sentence_key)]
    return [Sentence(group[0].proposal.quotes[0], group, get_priority(group)) for group in groups]


def _load_filter_options(
    snapshot: Snapshot, sentences: list[Sentence], selected_document_id: int | None, selected_predicate: str
) -> dict[str, list[tuple[str, str]]]:
    """Return the (value, label) options of each filter, including the values that are selected or on this page."""
    quotes = [sentence.quote for sentence in sentences if sentence.quote.kind != "note"]
    sources = provenance.list_recent_sources(snapshot) | {quote.document_id: quote.path for quote in quotes}
    if selected_document_id:
        sources.setdefault(selected_document_id, "The chosen source")
    page_predicates = [proposal.statement.predicate for sentence in sentences for proposal in sentence.proposals]
    labels = {key: key.replace("_", " ") for key in (*page_predicates, selected_predicate) if key}
    labels |= {key: predicate.label for key, predicate in snapshot.ontology.predicates.items()}
    proposers = provenance.list_proposers(snapshot)
    return {
        "agents": [(str(proposer.token_id), f"{proposer.name} ({proposer.owner})") for proposer in proposers],
        "sources": [(snapshot.ids.encode("document", document_id), path) for document_id, path in sources.items()],
        "predicates": sorted(labels.items()),
    }


def _build_preview(snapshot: Snapshot, proposal: Proposal) -> ProposalPreview:
    try:
        confirmation, error_message = review.preview_confirmation(snapshot.conn, snapshot.auth, proposal.id), None
    except (InvalidStateError, InvalidInputError) as error:
        confirmation, error_message = None, str(error)
    ambiguous_references = []
    for role, reference in (("subject", proposal.statement.subject), ("object", proposal.statement.object)):
        if isinstance(reference, EntityReference) and reference.entity_id is None:
            candidates = entity_linking.list_link_candidates(snapshot, reference, MAX_LINK_CANDIDATES)
            if candidates and sum(candidate.is_exact for candidate in candidates) != 1:
                ambiguous_references.append((role, reference, candidates))
    return ProposalPreview(proposal, confirmation, error_message, ambiguous_references)
