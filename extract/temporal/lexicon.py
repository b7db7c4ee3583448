"""The lexicon of time expressions: lookup tables and regular expression fragments."""

import re
from collections.abc import Callable, Iterable
from datetime import date, timedelta

from dateutil.easter import easter
from dateutil.relativedelta import MO, SU, TH, relativedelta


def build_alternation(words: Iterable[str]) -> str:
    return "(?:" + "|".join(sorted(words, key=len, reverse=True)) + ")"


def _enumerate_words(words: str, first: int = 1, step: int = 1) -> dict[str, int]:
    return {form: first + n * step for n, word in enumerate(words.split()) for form in word.split("/")}


MONTHS = _enumerate_words(
    "january/jan february/feb march/mar april/apr may june/jun july/jul august/aug september/sep/sept "
    "october/oct november/nov december/dec"
)
WEEKDAYS = _enumerate_words(
    "monday/mon tuesday/tue/tues wednesday/wed/weds thursday/thu/thur/thurs friday/fri saturday/sat sunday/sun", 0
)
_SMALL_NUMBERS = _enumerate_words(
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = _enumerate_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_ORDINALS = _enumerate_words(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
) | {"thirtieth": 30}
_NUMBER_VALUES = _SMALL_NUMBERS | _TENS | _ORDINALS | {"couple": 2, "few": 3, "dozen": 12}
SHIFTS = {
    **dict.fromkeys(("this", "current", "the current"), 0),
    **dict.fromkeys(("last", "past", "previous", "prior", "this past"), -1),
    **dict.fromkeys(("next", "coming", "upcoming", "following", "this coming"), 1),
}

MONTH = rf"{build_alternation(MONTHS)}(?![a-z])"
WEEKDAY = rf"{build_alternation(WEEKDAYS)}\b"
SHIFT = build_alternation(SHIFTS)
UNIT = "(?:day|week|fortnight|month|quarter|year|decade)"
SHORT_UNITS = {"wk": "week", "mo": "month", "mth": "month", "yr": "year"}
SPELLED_NUMBER = (
    rf"(?:{build_alternation(_TENS)}(?:[ -]{build_alternation(list(_SMALL_NUMBERS)[:9])})?"
    rf"|{build_alternation(_SMALL_NUMBERS)})\b"
)
COUNT = rf"(?:\d{{1,4}}|{SPELLED_NUMBER}|(?:a )?couple(?: of)?|(?:a )?few|an?\b)"
ORDINAL = rf"(?:\d\d?(?:st|nd|rd|th)|(?:(?:twenty|thirty)[ -])?{build_alternation(_ORDINALS)})\b"
DAY_NUMBER = rf"(?:{ORDINAL}|\d\d?(?!\d|[:.,]\d\d\d?\b|%| ?[ap]\.?m\b))"
SPELLED_YEAR = (
    rf"(?:two thousand(?: (?:and )?{SPELLED_NUMBER})?"
    rf"|(?:(?:six|seven|eigh|nine)teen|twenty) "
    rf"(?:hundred (?:and )?|oh |(?=\w+(?:ty|teen)\b|ten|eleven|twelve)){SPELLED_NUMBER})"
)
YEAR = rf"(?:[12]\d\d\d(?!\d|,\d\d\d\b)|['’]\d\d\b|{SPELLED_YEAR})"


def parse_number(text: str) -> int:
    """Parse digits, or a spelled-out count or ordinal."""
    if digits := re.search(r"\d+", text):
        return int(digits[0])
    return sum(_NUMBER_VALUES.get(word, 0) for word in re.split("[ -]", text.lower())) or 1


def parse_year(text: str | None) -> int | None:
    if not text:
        return None
    if text[-1].isdigit():
        year = parse_number(text)
        return year if year > 99 else year + (2000 if year < 50 else 1900)
    century, _, rest = text.lower().replace("two thousand", "twenty").partition(" ")
    return _NUMBER_VALUES[century] * 100 + (parse_number(rest) if rest else 0)


def _make_fixed_holiday(month: int, day: int) -> Callable[[int], date]:
    return lambda year: date(year, month, day)


def _make_floating_holiday(month: int, day: int, shift: relativedelta) -> Callable[[int], date]:
    return lambda year: date(year, month, day) + shift


def _make_easter_holiday(days: int) -> Callable[[int], date]:
    return lambda year: easter(year) + timedelta(days=days)


HOLIDAYS = {
    "new year's day": _make_fixed_holiday(1, 1),
    "new years day": _make_fixed_holiday(1, 1),
    "new years eve": _make_fixed_holiday(12, 31),
    "international women's day": _make_fixed_holiday(3, 8),
    "st. patrick's day": _make_fixed_holiday(3, 17),
    "april fools' day": _make_fixed_holiday(4, 1),
    "april fools day": _make_fixed_holiday(4, 1),
    "martin luther king day": _make_floating_holiday(1, 15, relativedelta(weekday=MO)),
    "mlk day": _make_floating_holiday(1, 15, relativedelta(weekday=MO)),
    "presidents' day": _make_floating_holiday(2, 15, relativedelta(weekday=MO)),
    "presidents day": _make_floating_holiday(2, 15, relativedelta(weekday=MO)),
    "columbus day": _make_floating_holiday(10, 8, relativedelta(weekday=MO)),
    "thanksgiving day": _make_floating_holiday(11, 22, relativedelta(weekday=TH)),
    "ash wednesday": _make_easter_holiday(-46),
    "palm sunday": _make_easter_holiday(-7),
    "easter day": _make_easter_holiday(0),
    "new year's eve": _make_fixed_holiday(12, 31),
    "valentine's day": _make_fixed_holiday(2, 14),
    "st patrick's day": _make_fixed_holiday(3, 17),
    "earth day": _make_fixed_holiday(4, 22),
    "may day": _make_fixed_holiday(5, 1),
    "juneteenth": _make_fixed_holiday(6, 19),
    "independence day": _make_fixed_holiday(7, 4),
    "halloween": _make_fixed_holiday(10, 31),
    "veterans day": _make_fixed_holiday(11, 11),
    "christmas eve": _make_fixed_holiday(12, 24),
    "christmas day": _make_fixed_holiday(12, 25),
    "christmas": _make_fixed_holiday(12, 25),
    "xmas": _make_fixed_holiday(12, 25),
    "boxing day": _make_fixed_holiday(12, 26),
    "mother's day": _make_floating_holiday(5, 8, relativedelta(weekday=SU)),
    "father's day": _make_floating_holiday(6, 15, relativedelta(weekday=SU)),
    "memorial day": _make_floating_holiday(5, 25, relativedelta(weekday=MO)),
    "labor day": _make_floating_holiday(9, 1, relativedelta(weekday=MO)),
    "thanksgiving": _make_floating_holiday(11, 22, relativedelta(weekday=TH)),
    "black friday": _make_floating_holiday(11, 23, relativedelta(weekday=4)),
    "cyber monday": _make_floating_holiday(11, 26, relativedelta(weekday=MO)),
    "good friday": _make_easter_holiday(-2),
    "easter": _make_easter_holiday(0),
    "easter sunday": _make_easter_holiday(0),
    "easter monday": _make_easter_holiday(1),
}
