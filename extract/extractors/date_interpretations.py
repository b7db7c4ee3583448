"""An extractor wrapper that gives a fact both readings of a date such as 6/3/2024."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

from extract.extractors.protocol import ExtractionResult, Extractor, TextWithDate
from extract.temporal.date_order import apply_date_order, may_depend_on_date_order
from graph.model.extraction import DateInterpretation, EntityMention, ExtractedFact, ExtractionContext, LiteralMention
from graph.model.locale import DateOrder
from graph.model.time_values import TimeValue, parse_time_value


class DateInterpretationExtractor:
    """Extracts a text again, day first, if neither the knowledge base nor the text determines its date order.

    Comparing the two results covers every use of the date: a range, a value, or "two weeks after 6/3/2024".
    """

    def __init__(self, extractor: Extractor) -> None:
        self.extractor, self.name = extractor, extractor.name

    def extract_facts(self, texts: Iterable[TextWithDate], context: ExtractionContext) -> Iterator[ExtractionResult]:
        day_first_context = replace(context, locale=replace(context.locale, date_order="dmy"))
        texts, inputs = tee(texts)
        for result, text in zip(self.extractor.extract_facts(texts, context), inputs, strict=True):
            if context.locale.date_order is None and result.facts and may_depend_on_date_order(text[0]):
                [day_first] = self.extractor.extract_facts([text], day_first_context)
                facts_by_key = {_get_fact_key(fact): fact for fact in day_first.facts}
                facts = [
                    _merge_interpretations(fact, facts_by_key.get(_get_fact_key(fact), fact)) for fact in result.facts
                ]
                yield replace(result, facts=facts)
            else:
                yield result


def add_date_interpretations(fact: ExtractedFact, text: str) -> ExtractedFact:
    """Return `fact` with both readings of the ambiguous dates in its sentence, whichever its extractor chose."""
    if not may_depend_on_date_order(text):
        return fact
    sentence = text[slice(*fact.sentence)]
    interpretations = [_apply_order(fact, sentence, order) for order in ("mdy", "dmy")]
    valid_interpretations = [candidate for candidate in interpretations if _has_ordered_range(candidate)] or [fact]
    return _merge_interpretations(valid_interpretations[0], valid_interpretations[-1])


def _apply_order(fact: ExtractedFact, sentence: str, order: DateOrder) -> ExtractedFact:
    if fact.valid_from:
        fact = replace(fact, valid_from=apply_date_order(fact.valid_from, sentence, order))
    if isinstance(fact.valid_to, TimeValue):
        fact = replace(fact, valid_to=apply_date_order(fact.valid_to, sentence, order))
    if isinstance(fact.object, LiteralMention) and fact.object.value.datatype == "date":
        time = apply_date_order(parse_time_value(fact.object.value.text), sentence, order)
        fact = replace(fact, object=replace(fact.object, value=fact.object.value._replace(text=time.text)))
    return fact


def _has_ordered_range(fact: ExtractedFact) -> bool:
    return not (fact.valid_from and isinstance(fact.valid_to, TimeValue)) or fact.valid_from.start < fact.valid_to.end


def _get_fact_key(fact: ExtractedFact) -> tuple[object, ...]:
    object_text = fact.object.name if isinstance(fact.object, EntityMention) else fact.object.source_text
    return fact.sentence, fact.subject, fact.predicate, object_text, fact.object.span


def _get_interpretation(fact: ExtractedFact) -> DateInterpretation:
    value = fact.object.value if isinstance(fact.object, LiteralMention) else None
    return DateInterpretation(fact.action, fact.valid_from, fact.valid_to, value)


def _count_dates(fact: ExtractedFact) -> int:
    return isinstance(fact.valid_from, TimeValue) + isinstance(fact.valid_to, TimeValue)


def _merge_interpretations(month_first: ExtractedFact, day_first: ExtractedFact) -> ExtractedFact:
    if _count_dates(month_first) != _count_dates(day_first):  # in one order, the range ends before it starts
        return max(month_first, day_first, key=_count_dates)
    interpretation = _get_interpretation(day_first)
    return (
        month_first
        if interpretation == _get_interpretation(month_first)
        else replace(month_first, day_first_interpretation=interpretation)
    )
