"""Merge each time expression and amount of a text into one word."""

import re
from collections.abc import Iterable
from decimal import Decimal

from extract.language import lexicon
from extract.language.state import PipelineState, Word, link_words
from extract.temporal.lexicon import SPELLED_NUMBER, build_alternation, parse_number
from extract.temporal.tagger import find_time_expressions
from graph.model.literals import Value, parse_value

_CURRENCY = build_alternation(map(re.escape, lexicon.get_inverted_table("currencies")))
_AMOUNT = re.compile(
    rf"(?<![\w.,#/-])(?:(?P<before>{_CURRENCY}) ?)?"
    rf"(?P<figure>\d{{1,3}}(?:[, \u202f\xa0]\d{{3}}){{1,5}}(?!\d)(?:\.\d{{1,6}})?|\d{{1,3}}(?:\.\d{{3}}){{2,5}}"
    rf"|\d{{1,15}}(?:[.,]\d{{1,6}})?"
    rf"|(?!one\b(?! [hmbt]\w+(?:ion|red|and))){SPELLED_NUMBER}|an?(?= [hmbt]\w+(?:ion|red|and)\b))"
    rf"(?:[ -]?(?P<magnitude>{build_alternation(lexicon.get_inverted_table('magnitudes'))})\b)?\+?"
    rf"(?: ?(?P<after>{_CURRENCY}|%|percent|per cent))?(?!\w|[.,]\d)",
    re.IGNORECASE,
)
_FUNDING_ROUND = re.compile(r"\b[Ss]eries [A-H]\b")


def mark_times(state: PipelineState) -> None:
    if not state.is_english:
        return
    locale = state.context.locale
    state.document_date = state.document_date and locale.localize_time(state.document_date)
    state.times = find_time_expressions(state.text, state.document_date, None, locale.date_order)
    has_recurring = any(expression.first and expression.first.anchoring == "recurring" for expression in state.times)
    past_by_span, future_by_span = (
        {
            expression.span: expression
            for expression in find_time_expressions(state.text, state.document_date, prefer_future, locale.date_order)
        }
        if has_recurring
        else {}
        for prefer_future in (False, True)
    )
    _replace_words(
        state,
        (
            Word(
                state.text[slice(*expression.span)],
                expression.span,
                "time",
                time_expression=past_by_span.get(expression.span, expression),
                future_time_expression=future_by_span.get(expression.span, expression),
            )
            for expression in state.times
        ),
    )


def mark_amounts(state: PipelineState) -> None:
    _replace_words(state, (Word(match[0], match.span()) for match in _FUNDING_ROUND.finditer(state.text)))
    _replace_words(
        state,
        (
            Word(match[0], match.span(), "amount", value=_parse_amount(match, state.context.locale.dollar_currency))
            for match in _AMOUNT.finditer(state.text)
        ),
    )


def _parse_amount(match: re.Match[str], dollar_currency: str) -> Value:
    figure = match["figure"]
    if not figure[0].isdigit():
        figure = str(parse_number(figure))
    elif re.fullmatch(r"\d+,\d\d?", figure):
        figure = figure.replace(",", ".")
    elif figure.count(".") > 1 or (re.fullmatch(r"[1-9]\d*\.\d00", figure) and not match["magnitude"]):
        figure = figure.replace(".", "")
    scale = lexicon.get_inverted_table("magnitudes").get((match["magnitude"] or "").lower(), "1")
    unit_symbol = (match["after"] or match["before"] or "").lower()
    unit = lexicon.get_inverted_table("currencies").get(unit_symbol, "%") if unit_symbol else None
    if unit == "USD" and not re.search(r"(?i)us[d$]", match[0]):
        unit = dollar_currency
    return parse_value(str(Decimal(re.sub(r"[^\d.]", "", figure)) * int(scale)), "number", unit)


def _replace_words(state: PipelineState, replacements: Iterable[Word]) -> None:
    """Substitute each of `replacements` for the plain words that it covers.

    One that starts inside a word is dropped.
    """
    replacements_by_start = {replacement.span[0]: replacement for replacement in replacements}
    for sentence in state.sentences if replacements_by_start else ():
        words: list[Word] = []
        for word in sentence.words:
            start, end = word.span
            if words and start < words[-1].span[1] and word.category == "word":
                start = words[-1].span[1]
            elif word.category == "word" and start in replacements_by_start:
                words.append(replacements_by_start[start])
                start = replacements_by_start[start].span[1]
            else:
                words.append(word)
                continue
            if rest := state.text[start:end].lstrip("-."):  # the "person" of "40-person"
                words.append(Word(rest, (end - len(rest), end)))
        sentence.words = link_words(words)
