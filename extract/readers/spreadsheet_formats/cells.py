"""A spreadsheet's cells, and the display of a value in an Excel number format."""

import re
from collections.abc import Generator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple, Protocol

from extract.readers.currencies import is_currency

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|e[+-]0+|.', re.IGNORECASE | re.DOTALL)
_DIGIT_TOKENS = ("0", "#", "?")
_DOLLARS_BY_LOCALE = {"1009": "CAD", "C0C": "CAD", "C09": "AUD", "1409": "NZD", "80A": "MXN", "4809": "SGD"}
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


class Cell(NamedTuple):
    text: str = ""
    """The cell as displayed, except that a date is in ISO 8601 at the displayed precision."""
    number: Decimal | None = None
    """The unrounded value in `unit`, so 15 for `15%`. None if the format makes it a code, as in `02134`."""
    unit: str = ""
    formula: str = ""
    """Set only for a formula that has no saved value."""
    merged_from: tuple[int, int] | None = None
    """The row number and column index of the merged cell that this one is a copy of."""


EMPTY_CELL = Cell()


class MergedRange(NamedTuple):
    rows: range
    """One-based row numbers."""
    columns: range
    """Zero-based column indexes."""


class WorkbookReader(Protocol):
    @property
    def sheet_names(self) -> list[str]: ...

    def iter_rows(self, sheet: str) -> Generator[tuple[int, list[Cell]]]:
        """Yield row numbers and cells in order. Empty rows may be omitted."""

    def list_merged_ranges(self, sheet: str) -> list[MergedRange]: ...

    def list_comments(self, sheet: str) -> dict[tuple[int, int], str]:
        """Return the comments by row number and column index."""


class _NumberPattern(NamedTuple):
    """One section of a number format."""

    prefix: str
    digits: tuple[str, ...]
    """The tokens from the first digit placeholder to the last one."""
    suffix: str
    thousands_exponent: int
    """The number of trailing commas, each of which divides the displayed value by 1,000."""
    unit: str


def make_cell(value: object, number_format: str) -> Cell:
    """Return the cell that displays `value` in the Excel format `number_format`."""
    match value:
        case None:
            return EMPTY_CELL
        case bool():
            return Cell(str(value).lower())
        case int() | float():
            return _make_number_cell(Decimal(f"{value:.15g}" if isinstance(value, float) else value), number_format)
        case date() | time() | timedelta():
            return Cell(_format_time(value, re.sub(r'\[\$.*?\]|\[\w{3,}\]|".*?"|\\.', "", number_format.lower())))
    return Cell(str(value).replace("\r\n", "\n").strip())


def _format_time(value: date | time | timedelta, number_format: str) -> str:
    timespec = "seconds" if "s" in number_format else "minutes"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        text = f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}"
        return f"{text}:{seconds:02}" if timespec == "seconds" else text
    if isinstance(value, time):
        return value.isoformat(timespec)
    if isinstance(value, datetime) and "h" in number_format and value.time() != time():
        return value.isoformat(timespec=timespec)
    if "d" in number_format or "y" not in number_format:
        return value.isoformat()[:10]
    return value.isoformat()[: 7 if "m" in number_format else 4]


def _make_number_cell(number: Decimal, number_format: str) -> Cell:
    if not number.is_finite():
        return Cell("#NUM!")
    patterns = _parse_number_format(number_format)
    # A section for zero often shows only a dash, so the first section is used for it.
    has_negative_section = number < 0 and len(patterns) > 1 and bool(patterns[1].digits)
    pattern = patterns[1] if has_negative_section else patterns[0]
    if pattern.unit == "%":
        number = number.scaleb(2)
    digits = _format_digits(abs(number).scaleb(-3 * pattern.thousands_exponent), pattern.digits)
    is_marked_negative = has_negative_section and bool({"-", "−", "("} & set(pattern.prefix + pattern.suffix))
    sign = "-" if number < 0 and not is_marked_negative else ""
    text = f"{sign}{pattern.prefix}{digits}{pattern.suffix}".strip() if pattern.digits else f"{sign}{digits}"
    is_zero_padded = pattern.digits[:2] == ("0", "0") and "." not in pattern.digits
    is_code = not pattern.unit and (is_zero_padded or bool(re.search(r"\d[-)/ ]", digits)))
    return Cell(text, None if is_code else number, pattern.unit)


@lru_cache(maxsize=1024)
def _parse_number_format(number_format: str) -> list[_NumberPattern]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if re.search(r"\[[<>=]", number_format):  # of conditional sections, the last is the general case
        sections = [next((tokens for tokens in reversed(sections) if set(tokens) & set(_DIGIT_TOKENS)), [])]
    return [_parse_section(tokens) for tokens in sections]


def _parse_section(tokens: list[str]) -> _NumberPattern:
    indexes = [i for i, token in enumerate(tokens) if token in _DIGIT_TOKENS or re.match("(?i)general|e[+-]", token)]
    if not indexes:
        return _NumberPattern("", (), "", 0, "")
    start, end = indexes[0], indexes[-1] + 1
    if start and tokens[start - 1] == ".":
        start -= 1
    comma_count = next((n for n, token in enumerate(tokens[end:]) if token != ","), len(tokens) - end)
    prefix, suffix = ("".join(map(_get_literal, part)) for part in (tokens[:start], tokens[end + comma_count :]))
    symbols = [text.strip("()-−+ \xa0") for text in (prefix, suffix)]
    unit = next(filter(is_currency, symbols), "")
    if "%" in tokens:
        unit = "%"
    elif unit == "$" and (locale := re.search(r"\[\$\$-0?(\w+)\]", "".join(tokens))):
        unit = _DOLLARS_BY_LOCALE.get(locale[1].upper(), unit)
    elif not (unit or comma_count) and re.fullmatch(r"[A-Za-z][A-Za-z/]{0,19}", symbols[1]):
        unit = symbols[1]
    return _NumberPattern(prefix, tuple(tokens[start:end]), suffix, comma_count, unit)


def _get_literal(token: str) -> str:
    """Return the text that a token displays, without padding, colors and locales."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*", "@")):
        return ""
    return token.strip('"') if token.startswith('"') else token.removeprefix("\\")


def _format_digits(number: Decimal, tokens: tuple[str, ...]) -> str:
    mask = "".join(tokens)
    if not tokens or "general" in mask.lower() or "?/" in mask:
        return f"{number.normalize(_ROUNDING):f}"
    integer_tokens = tokens[: tokens.index(".")] if "." in tokens else tokens
    fraction_tokens = [token for token in tokens[len(integer_tokens) :] if token in _DIGIT_TOKENS]
    if re.search("(?i)e[+-]", mask):
        return f"{float(number):.{len(fraction_tokens)}E}"
    rounded = number.quantize(Decimal(1).scaleb(-min(len(fraction_tokens), 30)), context=_ROUNDING)
    integer, _, fraction = f"{rounded:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(fraction_tokens.count("0"), "0")
    integer = f"{int(integer):,}" if "," in integer_tokens else _fill_placeholders(integer, integer_tokens)
    return f"{integer}.{fraction}" if fraction else integer


def _fill_placeholders(digits: str, tokens: tuple[str, ...]) -> str:
    """Write `digits` into the placeholders of `tokens` from the right, as `000-0000` does."""
    remaining, parts = list(digits), []
    for token in reversed(tokens):
        if token not in _DIGIT_TOKENS:
            parts.append(_get_literal(token))
        elif remaining or token == "0":
            parts.append(remaining.pop() if remaining else "0")
    return "".join([*remaining, *reversed(parts)]).strip()
