"""The optional extractor that calls an OpenAI-compatible chat completions endpoint."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx2
from pydantic import BaseModel, Field, ValidationError

from extract.extractors.agent_facts import AgentFact, convert_agent_fact, find_span
from extract.extractors.date_interpretations import add_date_interpretations
from extract.extractors.llm_prompt import MAX_FACTS, build_request
from extract.extractors.protocol import ExtractionResult, Extractor, TextWithDate
from graph.errors import HithertoError, UnavailableError
from graph.model.extraction import EntityMention, ExtractedFact, ExtractionContext
from graph.settings import Settings

LLM_FACT_CONFIDENCE = 0.7
"""A constant, not a calibrated probability."""
MAX_COMPLETION_TOKENS = 4_096

logger = logging.getLogger(__name__)


class _InvalidReplyError(HithertoError):
    """The endpoint is reachable, but its reply for one text is unusable."""


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _Reply(BaseModel):
    facts: list[Any]
    """Validated one by one, so that an invalid fact does not discard the others."""


class _ReplyFact(BaseModel, coerce_numbers_to_str=True):
    quote: str
    subject: str
    predicate: str
    object: str
    action: Literal["add", "end"] = "add"
    subject_type: str | None = None
    object_type: str | None = None
    valid_from: str | None = None
    valid_to: str | None = None


@dataclass
class LlmExtractor:
    settings: Settings
    fallback: Extractor
    name: str = "llm"

    def extract_facts(self, texts: Iterable[TextWithDate], context: ExtractionContext) -> Iterator[ExtractionResult]:
        """Yield the LLM's facts for each text or, if the request fails, those of `fallback` with a warning."""
        endpoint_error: HithertoError | None = None  # after one timeout, the remaining texts do not wait again
        with httpx2.Client(timeout=self.settings.llm_timeout) as client:
            for source in texts:
                error = endpoint_error
                if error is None:
                    try:
                        items = self._request_facts(client, build_request(*source, context))
                    except UnavailableError as caught_error:
                        error = endpoint_error = caught_error
                    except _InvalidReplyError as caught_error:
                        error = caught_error
                    else:
                        yield ExtractionResult(self._convert_facts(items, source, context), [], is_english=True)
                        continue
                warning = f"The LLM extractor failed ({error}), so the local model was used."
                logger.warning("%s", warning)
                [result] = self.fallback.extract_facts([source], context)
                yield replace(result, warning=warning)

    def _request_facts(self, client: httpx2.Client, request: dict[str, Any]) -> list[Any]:
        """Return the items of the reply. Errors omit the URL and the response body, which may contain credentials."""
        settings = self.settings
        if not settings.is_llm_configured:
            raise UnavailableError("HITHERTO_LLM_URL or HITHERTO_LLM_MODEL is not set")
        try:
            response = client.post(
                f"{str(settings.llm_url).rstrip('/')}/chat/completions",
                json={"model": settings.llm_model, "max_completion_tokens": MAX_COMPLETION_TOKENS, **request},
                headers={"Authorization": f"Bearer {settings.llm_api_key}"} if settings.llm_api_key else None,
            )
        except httpx2.TimeoutException:
            raise UnavailableError(f"no reply within HITHERTO_LLM_TIMEOUT, {settings.llm_timeout:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UnavailableError(f"the request to HITHERTO_LLM_URL raised {type(error).__name__}") from None
        if not response.is_success:
            raise _InvalidReplyError(f"the endpoint returned HTTP {response.status_code}")
        try:
            choice = _Completion.model_validate_json(response.content).choices[0]
            if choice.finish_reason == "length":
                raise _InvalidReplyError("the reply was truncated at the token limit")
            return _Reply.model_validate_json(choice.message.content or "").facts[:MAX_FACTS]
        except ValidationError:
            raise _InvalidReplyError("the reply does not match the JSON schema") from None

    def _convert_facts(self, items: list[Any], source: TextWithDate, context: ExtractionContext) -> list[ExtractedFact]:
        facts = []
        for item in items:
            try:
                fact = _convert_fact(_ReplyFact.model_validate(item), source, context)
            except ValidationError, HithertoError:
                continue
            if fact:
                if context.locale.date_order is None:
                    fact = add_date_interpretations(fact, source.text)
                facts.append(replace(fact, by_agent=False, extractor=self.name, confidence=LLM_FACT_CONFIDENCE))
        if len(facts) < len(items):
            logger.info("Dropped %d of the LLM's %d facts as unquoted or invalid", len(items) - len(facts), len(items))
        return facts


def _convert_fact(item: _ReplyFact, source: TextWithDate, context: ExtractionContext) -> ExtractedFact | None:
    """Convert `item`, or return None unless its predicate is in the ontology and the text supports its arguments."""
    if context.ontology.find_predicate(item.predicate) is None:
        return None
    fields = item.model_dump()
    for role in ("subject", "object"):
        if fields[role] == "I" and context.speaker:
            fields[role] = context.speaker
        elif fields[role] == "I":
            return None
    fact = convert_agent_fact(AgentFact(**fields), source.text, context.ontology, context.own_entity)
    context_text = f"{source.title or ''}\n{source.text}"
    is_self_relation = isinstance(fact.object, EntityMention) and fact.object.name == fact.subject.name
    # A heading or an earlier sentence may name an entity. Numbers and dates are normalized, so they cannot be matched.
    has_subject = fact.subject.span or _contains_name(context_text, item.subject)
    if isinstance(fact.object, EntityMention):
        has_object = bool(fact.object.span) or _contains_name(context_text, item.object)
    else:
        has_object = bool(fact.object.span) or fact.object.value.datatype != "text"
    is_quote_related = fact.subject.span or fact.object.span or "I" in (item.subject, item.object)
    return fact if has_subject and has_object and is_quote_related and not is_self_relation else None


def _contains_name(text: str, name: str) -> bool:
    return find_span(name.strip(), text) is not None
