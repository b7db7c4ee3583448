"""The tools that propose facts: `remember` from a new note, and `propose_facts` from a stored document."""

from typing import Literal

from pydantic import Field

from extract.extractors.agent_facts import MAX_AGENT_FACTS, AgentFact
from graph.query.snapshot import open_snapshot
from graph.review.enqueue import EnqueueOutcome, EnqueueResult
from graph.services.review_policies import find_matching_proposal_ids
from server.mcp import serializers
from server.mcp.arguments import LenientModel, ToolArguments
from server.mcp.entity_refs import parse_ref
from server.mcp.formatting import format_count
from server.mcp.results import Row, ToolResult
from server.mcp.token_budget import MAX_REPLY_TOKENS
from server.mcp.tool import ToolCall, declare_tool

_OUTCOME_LABELS: dict[EnqueueOutcome, str] = {
    "queued": "awaiting review",
    "already_pending": "already awaiting review",
    "already_known": "already in the knowledge base",
    "rejected_before": "rejected before, so not queued",
}
_POLICY_LABEL = "queued for an approval policy"


class FactArgument(LenientModel):
    action: Literal["add", "end", "correct"] = "add"
    subject: str
    predicate: str
    object: str | None = Field(None, description="An entity's name; or give value")
    value: str | None = None
    unit: str | None = None
    subject_type: str | None = None
    object_type: str | None = None
    qualifiers: dict[str, str] = Field(default_factory=dict)
    valid_from: str | None = None
    valid_to: str | None = None


class RememberArguments(ToolArguments):
    text: str = Field(description="A self-contained sentence, with full names and dates")
    occurred_at: str | None = Field(None, description="When it was said; default now")
    replaces: str | None = Field(None, description="The document_id of a note that this replaces")
    tags: list[str] = Field(default_factory=list, description="Such as a project or a repository")
    facts: list[FactArgument] = Field(
        default_factory=list, max_length=MAX_AGENT_FACTS, description="Optional: facts that you extracted from the text"
    )


class QuotedFactArgument(FactArgument):
    quote: str = Field(description="Verbatim from the document")


class ProposeFactsArguments(ToolArguments):
    document_id: str
    facts: list[QuotedFactArgument] = Field(max_length=MAX_AGENT_FACTS)


_OUTPUT_SCHEMA = {
    "document_id": str,
    "awaiting_review": int,
    "review_url": str,
    "proposals": [{**serializers.PROPOSAL_SCHEMA, "fate": str}],
}


@declare_tool(
    "remember",
    {**_OUTPUT_SCHEMA, "warning": str | None, "redacted": [str]},
    token_budget=MAX_REPLY_TOKENS,
    is_write=True,
)
def remember_text(call: ToolCall, arguments: RememberArguments) -> ToolResult:
    """Store a sentence as a note. It is searchable immediately, but its facts are only proposed: they enter the
    knowledge base when a user confirms them. Never tell the user that a fact was added.

    It requires an editor's write token. Relative dates are resolved against `occurred_at`. `facts` become ordinary
    proposals, marked as the agent's, and flagged `unquoted` if a name is not in the text. A proposal's `fate` is
    `queued`, `already_pending`, `already_known` or `rejected_before`. With `facts`, the extractor adds only
    facts that involve another entity. `warning` says why the local model was used instead of the LLM extractor.
    Keys, tokens and passwords are replaced by `[REDACTED]` before anything is stored, and `redacted` lists their types.
    The same text from the same token for the same day is one note. `recall` and `search_chunks` filter by `tags`.
    """
    from extract.services.notes import add_note  # imports spaCy, which would slow server startup

    ids = call.auth.knowledge_base.ids
    replaced_id = ids.encode("document", parse_ref(ids, "document", arguments.replaces)) if arguments.replaces else None
    facts = [AgentFact(**dict(fact)) for fact in arguments.facts]
    result = add_note(
        call.conn,
        call.auth,
        arguments.text,
        occurred_at=arguments.occurred_at,
        replaces=replaced_id,
        facts=facts,
        tags=arguments.tags,
    )
    reason = "No facts were extracted" if result.is_english else "Facts are extracted only from English"
    empty_note = f"{reason}, so none await confirmation. To propose some, call again with facts."
    heading_prefix = "The sentence was already recorded as" if result.is_repeat else "Recorded the sentence as"
    tool_result = _build_result(call, heading_prefix, result.note.id, result.proposal_results, empty_note)
    tool_result.fields["warning"] = result.warning
    tool_result.fields["redacted"] = result.secret_types
    if result.secret_types:
        count_text, type_names = format_count(len(result.secret_types), "secret"), dict.fromkeys(result.secret_types)
        tool_result.notes = [*tool_result.notes, f"Redacted {count_text} before storing: {', '.join(type_names)}."]
    if result.warning:
        tool_result.notes = [*tool_result.notes, result.warning]
    return tool_result


@declare_tool("propose_facts", _OUTPUT_SCHEMA, token_budget=MAX_REPLY_TOKENS, is_write=True)
def propose_document_facts(call: ToolCall, arguments: ProposeFactsArguments) -> ToolResult:
    """Propose facts that you read in a stored document, each with its quote. A user must confirm them.

    It requires an editor's write token. `facts` are those of `remember`. Each `quote` must occur in the document's
    current text; only whitespace and typographic punctuation may differ. If one fact is invalid, none is queued.
    """
    from extract.services.quoted_facts import propose_facts

    document_id = parse_ref(call.auth.knowledge_base.ids, "document", arguments.document_id)
    results = propose_facts(call.conn, call.auth, document_id, [AgentFact(**dict(fact)) for fact in arguments.facts])
    return _build_result(call, "Verified the quotes in", document_id, results)


def _build_result(
    call: ToolCall, heading_prefix: str, document_number: int, results: list[EnqueueResult], empty_note: str = ""
) -> ToolResult:
    ids = call.auth.knowledge_base.ids
    snapshot = open_snapshot(call.conn, call.auth)
    pending_ids = [proposal.id for proposal, outcome in results if outcome in ("queued", "already_pending")]
    pending_count, policy_match_ids = len(pending_ids), find_matching_proposal_ids(snapshot, pending_ids)
    rows = [
        Row(
            proposal.to_json(ids) | {"fate": outcome},
            f"- {serializers.format_proposal(snapshot, proposal)}: "
            + (_POLICY_LABEL if proposal.id in policy_match_ids else _OUTCOME_LABELS[outcome]),
        )
        for proposal, outcome in results
    ]
    document_id = ids.encode("document", document_number)
    review_url = call.build_page_url(f"review?document={document_id}")
    heading = f"{heading_prefix} document {document_id}."
    if pending_count:
        heading += f" Review: {review_url}"
        count_text = format_count(pending_count, "proposal")
        note = f"{count_text} awaiting review, and not in the knowledge base until a user confirms."
        if policy_match_ids:
            note = (
                f"{count_text} not in the knowledge base yet. An admin's approval policy matches "
                f"{len(policy_match_ids)}, and may confirm a match within seconds, without a user's review."
            )
    elif rows:
        note = "Nothing new awaits confirmation, and no fact has changed."
    else:
        note = empty_note
    return ToolResult(
        heading,
        {"document_id": document_id, "awaiting_review": pending_count, "review_url": review_url},
        {"proposals": rows},
        notes=[note],
    )
