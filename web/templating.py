"""The Jinja environment and its filters. All output is escaped, except markup created here."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from functools import cache
from operator import attrgetter

from fastapi import Request
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from graph.model.literals import Value
from graph.model.ontology import Term
from graph.model.time_values import format_rfc3339
from web.assets import get_asset_url

DISPLAY_ZONE: ContextVar[tzinfo] = ContextVar("display_zone", default=UTC)
"""The time zone of the page being rendered. Imported macros cannot read template variables."""


@cache
def get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("web"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
    )
    environment.filters |= {
        "build_term_options": build_term_options,
        "format_count": format_count,
        "format_literal": format_literal,
        "format_rfc3339": format_rfc3339,
        "format_thousands": "{:,}".format,
        "format_timestamp": format_timestamp,
        "get_triple": attrgetter("subject_id", "predicate.key", "object_text"),
        "highlight_spans": highlight_spans,
    }
    environment.globals |= {"get_asset_url": get_asset_url, "now": lambda: datetime.now(UTC)}
    return environment


def render_template(template: str, /, **variables: object) -> str:
    return get_template_environment().get_template(template).render(variables)


def is_htmx_request(request: Request) -> bool:
    """Return whether a script sent `request`, and so expects a fragment rather than a full page."""
    return "hx-request" in request.headers


def format_timestamp(at: datetime, precision: str = "minute") -> Markup:
    """Format a transaction time as a <time> element, in the page's time zone."""
    try:
        local_time = at.astimezone(DISPLAY_ZONE.get())
    except OverflowError:  # the first day of the year 1
        local_time = at.astimezone(UTC)
    text, zone_name = local_time.isoformat(), local_time.strftime("%Z")
    zone_label = zone_name if zone_name.isalpha() else f"UTC{zone_name}"
    label = (
        text[:10]
        if precision == "day"
        else f"{text[:10]} {text[11 : 19 if precision == 'second' else 16]} {zone_label}"
    )
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(format_rfc3339(at), label)


def format_literal(value: Value) -> str:
    """Format `value`. Numbers below 10,000, such as years and ports, get no thousands separator."""
    if value.datatype == "number" and abs(number := Decimal(value.text)) >= 10_000:
        value = value._replace(text=f"{number:,f}")
    return str(value)


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def build_term_options(terms_by_key: Mapping[str, Term]) -> list[tuple[str, str]]:
    """Return sorted (key, label) pairs for a <select>. A label that several terms share is followed by the key."""
    label_counts = Counter(term.label.casefold() for term in terms_by_key.values())
    return sorted(
        (key, term.label if label_counts[term.label.casefold()] == 1 else f"{term.label} ({key})")
        for key, term in terms_by_key.items()
    )


def highlight_spans(text: str, spans: Iterable[tuple[str, int, int]]) -> Markup:
    """Wrap each (role, start, end) span of `text` in <mark>. If spans overlap, only the first is used."""
    fragments, offset = [], 0
    for role, start, end in sorted(spans, key=lambda span: (span[1], -span[2])):
        if offset <= start < end:
            fragments += [
                escape(text[offset:start]),
                Markup('<mark class="{}">{}</mark>').format(role, text[start:end]),
            ]
            offset = end
    return Markup().join([*fragments, text[offset:]])
