"""Handle books, films and songs: their titles are not regular names, and "a 2009 novel by Ana" has no verb."""

from collections.abc import Iterator
from itertools import islice, takewhile

from extract.language import english, lexicon, syntax
from extract.language.state import PipelineState, PredicateFrame, Word, link_words

_MAX_TITLE_WORDS = 9


def mark_work_titles(state: PipelineState) -> None:
    """Merge a work's title into one name: everything before "is" in "Queen of the Damned is a 2002 film"."""
    for sentence in state.sentences:
        words = sentence.words
        leading_words = list(
            takewhile(lambda word: word.lower not in ("is", "was", "("), words[: _MAX_TITLE_WORDS + 2])
        )
        title = [word for word in leading_words if word.text not in ('"', "“", "”")]
        if len(title) > 1 and _is_title_case(title) and _describes_work(words[len(leading_words) :]):
            sentence.words = link_words([state.merge_words(title, "name"), *words[len(leading_words) :]])


def _is_title_case(words: list[Word]) -> bool:
    function_words = lexicon.get_words("function_words")
    are_words_capitalized = all(not word.text.islower() or word.lower in function_words for word in words)
    return (
        are_words_capitalized
        and words[0].text[0].isupper()
        and words[-1].text[0].isupper()
        and words[0].lower not in ("in", "on")
    )


def _describes_work(rest: list[Word]) -> bool:
    copula = next((word for word in rest[:12] if word.lower in ("is", "was")), None)
    if not copula or not copula.precedes("a", "an", "the") or not (copula is rest[0] or copula.follows(")")):
        return False
    description_words = takewhile(
        lambda word: word.lower not in lexicon.get_words("prepositions"), islice(copula.iter_forward(), 10)
    )
    return any(english.lemmatize_noun(word.text) in lexicon.get_words("publications") for word in description_words)


def build_work_frames(state: PipelineState) -> None:
    for sentence in state.sentences:
        for word in sentence.words:
            if (
                word.is_noun
                and word.lemma in lexicon.get_words("publications")
                and syntax.get_referent(word).category == "name"
            ):
                sentence.frames += _iter_work_frames(word)


def _iter_work_frames(noun: Word) -> Iterator[PredicateFrame]:
    clause = noun.head if noun.dep == "attr" else None
    if creators := [target for preposition, target in syntax.iter_prepositional_objects(noun) if preposition == "by"]:
        yield PredicateFrame(noun, "be", {"subj": [noun], "by": creators}, clause=clause, shape="work")
    if any(child.category == "time" and child.i < noun.i for child in noun.children):
        yield PredicateFrame(noun, "publish", {"obj": [noun]}, clause=clause, shape="work")
