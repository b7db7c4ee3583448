"""Build the parser's input, and copy its parse back.

A parser trained on news misparses invented names, long titles and `pnpm`, so each is replaced by one common placeholder
word. Brackets, labels and clauses after a semicolon are parsed as separate sentences.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from extract.language import english, lexicon
from extract.language.placeholders import get_placeholder
from extract.language.state import PipelineState, Sentence, Word, link_words
from extract.language.wordings import PatternIndex, get_pattern_index

_SEGMENT_SEPARATORS = (";", ":", "-", "–", "—", "--", "=", "|")
_SUBJECT_START_WORDS = ("he", "she", "it", "the", "we", "they", "i")


def iter_segments(state: PipelineState) -> Iterator[list[tuple[Word, str]]]:
    """Yield each sequence of words to parse as a sentence, paired with their placeholders."""
    pattern_index = get_pattern_index(state.ontology)
    for sentence in state.sentences:
        _insert_elided_words(sentence, pattern_index)
        for words in _split_segments(sentence.words):
            placeholders = [get_placeholder(word, pattern_index) for word in words]
            placeholders[0] = placeholders[0][:1].upper() + placeholders[0][1:]
            yield list(zip(words, placeholders, strict=True))


def _insert_elided_words(sentence: Sentence, pattern_index: PatternIndex) -> None:
    """Give "Chose Postgres" and "Works at Acme" a zero-length subject, which is resolved like a pronoun."""
    words: list[Word] = []
    for word in sentence.words:
        is_clause_start = (
            not words
            or words[-1].text in (":", ";")
            or (len(words) == 1 and words[0].lower in ("also", "just", "now", "finally", "currently", "previously"))
        )
        if word.lower in ("decided", "agreed", "chosen") and word.precedes(":"):
            word.lower = "decision"
        if is_clause_start and _is_bare_verb(word, pattern_index) and not _starts_participle_phrase(word):
            index = len(words) if not words or words[-1].text in (":", ";") else 0
            words.insert(index, Word("", (word.span[0], word.span[0])))
        elif is_clause_start:
            words += (Word(text, (word.span[0], word.span[0])) for text in _get_elided_prefix(word))
        if word.category == "title" and _is_appointee(word.previous):
            words.append(Word("as", (word.span[0], word.span[0])))
        words.append(word)
    sentence.words = link_words(words)


def _get_elided_prefix(word: Word) -> tuple[str, ...]:
    """Return the elided start of "(we are) going with Redis" or "Decision: (we decided to) use Redis"."""
    verb = english.lemmatize_verb(word.lower)
    if word.category != "word" or verb not in lexicon.get_words("settling"):
        return ()
    if word.lower.endswith("ing"):
        rest = list(
            takewhile(lambda next_word: next_word.text not in (";", ":", "because", "since", "as"), word.iter_forward())
        )
        has_subject = any(next_word.follows(",") and next_word.lower in _SUBJECT_START_WORDS for next_word in rest)
        clause_words = takewhile(lambda next_word: next_word.text != ",", rest[1:])
        return () if has_subject or any(map(_is_finite_verb, clause_words)) else ("", "are")
    label = word.previous.previous if word.previous and word.previous.text == ":" else None
    is_decision = label and any(w.lower in lexicon.get_words("verdicts") for w in (label, *label.iter_preceding()))
    return ("", "decided", "to") if is_decision and verb == word.lower else ()


def _is_finite_verb(word: Word) -> bool:
    if word.category != "word" or word.follows(*lexicon.get_words("prepositions"), "the"):
        return False
    verb = english.lemmatize_verb(word.lower)
    inflected = english.is_verb(word.lower) and verb != word.lower and not word.lower.endswith("ing")
    return (
        word.lower in lexicon.get_words("modals")
        or word.lower == "will"
        or (inflected and not word.precedes(".", "for"))
    )


def _is_appointee(word: Word | None) -> bool:
    """Return whether `word` is Ana in "named Ana CFO", who would otherwise parse like Acme in "named Acme CFO"."""
    if not (word and word.previous and word.entity and word.entity.kind == "person"):
        return False
    return english.lemmatize_verb(word.previous.lower) in lexicon.get_words("appointing")


def _is_bare_verb(word: Word, pattern_index: PatternIndex) -> bool:
    verb = english.lemmatize_verb(word.lower)
    if word.category != "word" or verb == word.lower or verb in ("be", "have", "do") or word.lower.endswith("ing"):
        return False
    if word.next and word.next.category == "word" and word.next.precedes(":"):  # "Preferred language: Rust"
        return False
    if word.lower.endswith("s"):
        after = word.next
        return verb in pattern_index.verbs and bool(
            after and (after.category == "name" or after.lower in ("at", "for", "in", "to", "on", "the"))
        )
    return (
        english.is_verb(word.lower)
        and not word.precedes("by", ":")
        and verb not in ("bear", "base", "headquarter", "locate")
    )


def _starts_participle_phrase(word: Word) -> bool:
    """Return whether the subject follows a comma, as in "Founded in 2010, Acme ..."."""
    if not word.precedes(*lexicon.get_words("prepositions"), "and"):
        return False
    next_word = word.next
    while next_word and not (
        next_word.follows(",") and (next_word.category == "name" or next_word.lower in _SUBJECT_START_WORDS)
    ):
        next_word = next_word.next
    return next_word is not None


def _split_segments(words: list[Word]) -> list[list[Word]]:
    segments: list[list[Word]] = [[]]
    open_segments = [0]
    for word in words:
        if word.text in ("(", "["):
            open_segments.append(len(segments))
            segments.append([])
        word.segment = open_segments[-1]
        if word.text in (")", "]") and len(open_segments) > 1:
            open_segments.pop()
        elif word.text in _SEGMENT_SEPARATORS and not _is_hyphen(word):
            open_segments[-1] = len(segments)
            segments.append([])
        elif word.text not in ("(", "[", '"', "“", "”", "`"):
            segments[word.segment].append(word)
    return [segment for segment in segments if segment]


def _is_hyphen(word: Word) -> bool:
    return word.text == "-" and word.previous is not None and word.previous.span[1] == word.span[0]


def copy_parse(words: list[Word], parse: Iterable[tuple[str, str, int]]) -> None:
    """Copy each placeholder token's tag, dependency and head to the word that it replaced."""
    for word, (tag, dep, head) in zip(words, parse, strict=True):
        word.set_tag(tag)
        word.dep = dep
        if words[head] is not word:
            word.head = words[head]
            word.head.children.append(word)
        if word.category == "word":
            is_infinitive = word.lower == "found" and tag == "VB"
            word.lemma = (
                "found"
                if is_infinitive
                else english.lemmatize_verb(word.lower)
                if word.is_verb
                else english.lemmatize_noun(word.lower)
            )
            word.lemma = "round" if word.lower.startswith("series ") else word.lemma
        elif word.category != "title":
            word.lemma = f"<{word.category}>"


def join_segments(state: PipelineState) -> None:
    """Attach each bracketed segment to the word before it, and a noun after a colon to the preceding noun."""
    for sentence in state.sentences:
        roots = [word for word in sentence.words if word.dep == "ROOT"]
        first_words = {word.segment: word for word in reversed(sentence.words)}
        brackets: list[Word] = []
        hosts: dict[int, Word] = {}
        for word in sentence.words:
            if word.text in ("(", "[") and word.previous:
                brackets.append(word.previous)
            elif word.text in (")", "]") and brackets:
                brackets.pop()
            elif brackets and brackets[-1].tag:
                hosts[word.segment] = brackets[-1]
        for n, root in enumerate(roots):
            host = hosts.get(root.segment)
            if not host and n and not root.is_verb and first_words[root.segment].follows(":", "-", "–", "—", "="):
                host = roots[n - 1] if not roots[n - 1].is_verb else None
            if host and host is not root and root not in host.iter_ancestors():
                root.head, root.dep = host, "acl" if root.is_verb else "appos"
                host.children.append(root)
