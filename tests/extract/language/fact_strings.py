"""Format extracted facts as short strings, such as `end Ilse works_at Corvane ..unknown`."""

from extract.extractors.protocol import TextWithDate
from extract.extractors.registry import get_extractor
from graph.model.extraction import ExtractionContext, LiteralMention
from graph.model.time_values import parse_optional_time, serialize_time


def extract_facts(text, date="2025-06-18", **context):
    [result] = get_extractor().extract_facts(
        [TextWithDate(text, parse_optional_time(date))], ExtractionContext(**context)
    )
    return result.facts


def extract_fact_strings(text, date="2025-06-18", **context):
    return sorted(map(format_fact, extract_facts(text, date, **context)))


def format_fact(fact):
    target = fact.object.value if isinstance(fact.object, LiteralMention) else fact.object.name
    times = f"{serialize_time(fact.valid_from) or ''}..{serialize_time(fact.valid_to) or ''}"
    action = "" if fact.action == "add" else fact.action
    return f"{action} {fact.subject.name} {fact.predicate} {target} {'' if times == '..' else times}".strip()
