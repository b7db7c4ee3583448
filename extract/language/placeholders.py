"""Placeholders: the common words that replace names, titles, times and misleading words in the parser's input."""

import re
from functools import lru_cache
from itertools import islice

from extract.language import english, lexicon
from extract.language.state import Word
from extract.language.wordings import FALLBACK_RANK, PatternIndex

_NAME_PLACEHOLDERS = {"person": "John", "organization": "Google", "place": "London", "thing": "Microsoft"}
_FIXED_PLACEHOLDERS = {"": "they", "i": "I", "&": "and", "/": "and"}
_DEICTIC = re.compile(
    r"(?:(?:early|late|earlier|later) )?(?:last|this|next|that|yest|tod|tom|ton)|in |.* (?:ago|later|earlier|back)$"
)
_BEFORE_A_VERB = {"who", "which", "that", "and", "it", "he", "she", ","}
_BEFORE_A_VERB |= {"also", "now", "still", "currently", "only", "longer"}
_AFTER_AN_OBJECT = {".", ",", "to", "for", "over", "instead", "because", "and", "in", "rather"}
_NON_NOUN_SUFFIXES = ("ed", "ly", "ing", "iest", "ous", "ful", "able", "ive")
_PREFIXES = ("co-", "ex-", "non-", "long-", "full-", "part-")
_BEFORE_AN_OBJECT = {"with", "on", "from", "over", "than"}
_BEFORE_A_NOUN = {"the", "a", "an", "its", "our", "their", "his", "her", "my", "'s", "this", "of"}


def get_placeholder(word: Word, pattern_index: PatternIndex) -> str:
    if word.category == "name" and word.entity:
        return "American" if word.entity.form == "people" else _NAME_PLACEHOLDERS[word.entity.kind]
    if word.category == "time":
        is_adverbial = _DEICTIC.match(word.lower) and not word.follows(*lexicon.get_words("prepositions"))
        return "yesterday" if is_adverbial else "1998"
    if word.category != "word":
        return "director" if word.category == "title" else "500"
    if word.precedes(":") and english.lemmatize_noun(word.lower) in pattern_index.nouns:
        return "director"
    return (
        _FIXED_PLACEHOLDERS.get(word.lower)
        or _get_verb_placeholder(word, pattern_index)
        or _get_noun_placeholder(word, pattern_index)
        or word.lower
    )


def _get_verb_placeholder(word: Word, pattern_index: PatternIndex) -> str | None:
    """Return an unambiguous verb to replace `word`, or None."""
    if _is_plural_verb(word, pattern_index):
        return "rely" if word.precedes(*lexicon.get_words("prepositions"), "directly") else "prefer"
    if _is_present_verb(word, pattern_index):
        return "relies" if word.precedes(*lexicon.get_words("prepositions"), "directly") else "owns"
    if (
        word.previous
        and word.previous.lower.startswith("prefer")
        and english.is_past_form(word.lower)
        and word.next
        and _is_content_word(word.next)
    ):
        return "new"  # "prefers named exports"
    return "founded" if word.lower.startswith(("co-", "cofound")) and english.is_past_form(word.lower) else None


def _get_noun_placeholder(word: Word, pattern_index: PatternIndex) -> str | None:
    """Return an unambiguous noun to replace `word`, or None."""
    lower = word.lower
    if lower.startswith("series "):
        return "round"
    if _is_jargon(lower):
        return "systems" if lower.endswith("s") else "system"
    if lower in pattern_index.nouns and (not english.is_verb(lower) or (word.i == 0 and not word.precedes("the", "a"))):
        parses_as_noun = (
            lower in lexicon.get_words("jobs") or english.is_adjective(lower) or (word.i and english.is_noun(lower))
        )
        return None if parses_as_noun and lower != "hq" else "revenue"
    if is_coined_name(word):
        return "software" if _has_determiner(word) or _modifies_next_word(word, pattern_index) else "Microsoft"
    if _is_bare_object(word):
        return "Microsoft"
    is_final_noun = (
        word.follows("is") and word.precedes(".") and english.lemmatize_noun(lower) == lower and english.is_noun(lower)
    )
    is_only_noun = is_final_noun and not (
        english.is_adjective(lower) or english.is_adverb(lower) or english.is_verb(lower)
    )
    return "software" if is_only_noun or _is_verb_homograph(word) else None


def _is_verb_homograph(word: Word) -> bool:
    """Return whether `word` is a noun spelled like a verb: "commit" in "likes short commit messages", "react" in "are
    react, d3 and swr".
    """
    if not english.is_verb(word.lower) or not _is_content_word(word):
        return False
    ends_item = not word.next or word.precedes(",", "and", ".", "for", "over", "because", "instead")
    is_gerund = (
        word.lower.endswith("ing") and word.previous is not None and _is_content_word(word.previous)
    )  # "event sourcing"
    is_gerund = is_gerund and not word.follows("need", "needs", "needed")
    if english.lemmatize_verb(word.lower) != word.lower and not (is_gerund and ends_item):
        return False
    for previous_word in islice(word.iter_preceding(), 8):
        if previous_word.lower in ("is", "are"):
            return (
                previous_word is word.previous
                and not english.is_adjective(word.lower)
                and not english.is_past_form(word.lower)
            )
        if previous_word.lower == "to":
            return ends_item and any(w.lower.startswith("prefer") for w in islice(previous_word.iter_preceding(), 1, 5))
        if (
            (is_gerund and previous_word.text == ":")
            or previous_word.lower in _BEFORE_AN_OBJECT
            or english.lemmatize_verb(previous_word.lower) in lexicon.get_words("taking")
        ):
            return True
        follows_plural = previous_word is word.previous and previous_word.lower.endswith(
            "s"
        )  # "teams with laptops work faster"
        if follows_plural or not (
            _is_content_word(previous_word)
            or (ends_item and (previous_word.lower in (",", "and") or previous_word.category == "name"))
        ):
            return False
    return False


def _is_content_word(word: Word) -> bool:
    return (
        word.category == "word" and word.lower[:1].isalpha() and word.lower not in lexicon.get_words("function_words")
    )


def _has_determiner(word: Word) -> bool:
    """Return whether a determiner precedes `word`, directly or before one noun: "the pdf renderer"."""
    previous_word = word.previous
    if not previous_word or previous_word.lower in _BEFORE_A_NOUN:
        return previous_word is not None
    is_noun = previous_word.lower not in lexicon.get_words("function_words") and not previous_word.lower.endswith(
        ("s", "ed")
    )
    return is_noun and previous_word.category == "word" and previous_word.follows("the", "a", "an", "our")


def _modifies_next_word(word: Word, pattern_index: PatternIndex) -> bool:
    """Return whether `word` is a modifier, as "async" in "prefers async updates"."""
    previous_word, next_word = word.previous.lower if word.previous else "", word.next
    if not next_word or next_word.category != "word" or next_word.lower in lexicon.get_words("function_words"):
        return False
    is_object = (
        previous_word in lexicon.get_words("prepositions")
        or english.lemmatize_verb(previous_word) in pattern_index.verbs
    )
    return (english.is_noun(next_word.lower) or _is_jargon(next_word.lower)) and (
        is_object or not english.is_verb(next_word.lower)
    )


def _is_bare_object(word: Word) -> bool:
    """Return whether `word` is a tool named with a common word: "switched from black to ruff", "we use make"."""
    previous_word, next_word, lower = word.previous, word.next, word.lower
    if not previous_word or not lower.isalpha() or lower in lexicon.get_words("function_words"):
        return False
    is_preferred_activity = (
        previous_word.lower.startswith("prefer") and lower.endswith("ing") and not word.precedes("in")
    )
    phrase_continues = next_word and next_word.category != "time" and next_word.lower not in _AFTER_AN_OBJECT
    if phrase_continues or (lower.endswith(("ly", "ed", "ing", "s")) and not is_preferred_activity):
        return False
    if previous_word.lower == "to" and (preceding_word := previous_word.previous):
        return preceding_word.follows("from") or english.lemmatize_verb(preceding_word.lower) in lexicon.get_words(
            "moving"
        ) - {"go"}
    if previous_word.lower in ("from", "over", "with", "on"):
        return not english.is_noun(lower) or english.is_adjective(lower) or word.precedes("to")
    return english.lemmatize_verb(previous_word.lower) in (
        "use",
        "prefer",
        "choose",
        "pick",
        "adopt",
    ) and not english.is_adverb(lower)


def _is_jargon(lower: str) -> bool:
    """Return whether `lower` is a technical common noun that is not in the dictionary."""
    jargon_words = lexicon.get_words("acronyms", "jargon")
    return lower in jargon_words or lower.removesuffix("s") in jargon_words


def is_coined_name(word: Word) -> bool:
    """Return whether a lowercase `word` looks like a name: `pnpm`, `auth-service`, `s3`."""
    return word.category == "word" and _is_coined_text(word.lower)


@lru_cache(maxsize=1 << 15)
def _is_coined_text(lower: str) -> bool:
    if lower in lexicon.get_words("software"):
        return True
    if lower.endswith("ly") and lower.isalpha():  # "kysely"
        return not english.is_dictionary_word(lower) and not english.get_word_vector(lower).any()
    if not re.match(r"[^\W\d_]|@\w", lower) or "'" in lower or _is_jargon(lower) or lower.endswith(_NON_NOUN_SUFFIXES):
        return False
    last = lower.rpartition("-")[2]
    is_adjectival = (english.is_adjective(last) and not english.is_noun(last)) or lower.startswith(_PREFIXES)
    return (
        not ("-" in lower and is_adjectival)
        and not english.is_dictionary_word(lower)
        and lower not in lexicon.get_words("plain")
    )


def _is_plural_verb(word: Word, pattern_index: PatternIndex) -> bool:
    """Return whether `word` is a verb with a plural subject, as in "Ana and Ben report to Cy"."""
    previous_word = (
        word.previous.previous if word.previous and word.follows("both", "all", "now", "also") else word.previous
    )
    if (
        not previous_word
        or not word.next
        or word.lower not in pattern_index.verbs
        or word.lower in ("be", "have", "do")
    ):
        return False
    if previous_word.lower in ("we", "i") and not english.is_past_form(word.lower):
        return not previous_word.follows(*lexicon.get_words("modals"), "do", "will")
    has_plural_subject = previous_word.category == "name" and previous_word.follows("and")
    return has_plural_subject and (
        word.next.category == "name"
        or word.next.lower in lexicon.get_words("prepositions") - {"of"}
        or word.lower not in pattern_index.nouns
    )


def _is_present_verb(word: Word, pattern_index: PatternIndex) -> bool:
    """Return whether "leads", "reports" or "uses" between two arguments is a verb.

    The tagger tends to tag them as nouns.
    """
    previous_word, next_word, verb = word.previous, word.next, english.lemmatize_verb(word.lower)
    if not (
        previous_word and next_word and word.lower.endswith("s") and verb != word.lower and english.is_verb(word.lower)
    ):
        return False
    if (
        verb in ("be", "have", "do")
        or previous_word.lower in _BEFORE_A_NOUN
        or next_word.lower in ("of", "are", "were", "include")
    ):
        return False
    if verb not in pattern_index.verbs:
        return (
            previous_word.category == "name"
            and (next_word.category == "name" or next_word.lower in ("the", "a", "an"))
            and english.lemmatize_noun(word.lower) not in lexicon.get_words("jobs")
            and english.lemmatize_noun(word.lower) not in pattern_index.nouns
        )
    has_subject = (
        previous_word.category == "name"
        or not previous_word.text
        or previous_word.lower in _BEFORE_A_VERB
        or is_coined_name(previous_word)
    )
    has_subject = has_subject or (
        english.is_noun(previous_word.lower)
        and previous_word.category == "word"
        and previous_word.lower not in lexicon.get_words("function_words")
    )
    slots = {
        side[0]
        for pattern in pattern_index.verbs[verb]
        if pattern.rank < FALLBACK_RANK
        or previous_word.category == "name"
        or previous_word.lower in lexicon.get_words("programs", "jargon")
        for side in (pattern.subject, pattern.object)
    }
    if next_word.lower in lexicon.get_words("prepositions"):
        return has_subject and next_word.lower in slots
    starts_object = (
        next_word.category in ("name", "amount")
        or next_word.lower in _BEFORE_A_NOUN
        or is_coined_name(next_word)
        or next_word.lower == "directly"
    )
    starts_object = starts_object or (
        is_coined_name(previous_word) and english.is_noun(next_word.lower) and next_word.precedes(*slots)
    )
    return has_subject and (
        starts_object or (previous_word.category == "name" and next_word.lower in lexicon.get_words("fields"))
    )
