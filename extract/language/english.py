"""spaCy's English model, and word-level lookups: inflected forms and vectors."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from extract.language import lexicon
from graph.downloads import ensure_spacy_model

if TYPE_CHECKING:
    from spacy.language import Language

_VERB_ENDINGS = (("ies", "y"), ("s", ""), ("es", ""), ("ied", "y"), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", ""))
_NOUN_ENDINGS = (("ies", "y"), ("s", ""), ("es", ""), ("men", "man"))
_IRREGULAR_VERBS = {"'s": "be", "'re": "be", "'m": "be", "'ve": "have", "born": "bear", "founded": "found"}
_INVARIANT_PAST_FORMS = {"set", "put", "quit", "read", "wed", "cut", "split", "let", "shut", "hit", "run", "rid"}
_PLURALS = {"children": "child", "alumni": "alumnus", "wives": "wife", "headquarters": "headquarters"}


@cache
def load_model() -> Language:
    import spacy

    return spacy.load(ensure_spacy_model(), exclude=["senter", "attribute_ruler"])


@cache
def _get_lemmas(part_of_speech: str) -> frozenset[str]:
    index = load_model().get_pipe("lemmatizer").lookups.get_table("lemma_index")  # type: ignore[attr-defined]
    return frozenset(index[part_of_speech]) | (
        lexicon.get_words("new_verbs") if part_of_speech == "verb" else frozenset()
    )


@cache
def _get_irregular_verbs() -> dict[str, str]:
    forms = load_model().get_pipe("lemmatizer").lookups.get_table("lemma_exc")["verb"]  # type: ignore[attr-defined]
    return {form: lemmas[0] for form, lemmas in forms.items()} | _IRREGULAR_VERBS


def _strip_inflection(word: str, endings: tuple[tuple[str, str], ...], known_lemmas: frozenset[str]) -> str | None:
    stems = (word.removesuffix(ending) + lemma_part for ending, lemma_part in endings if word.endswith(ending))
    return next((lemma_part for lemma_part in stems if lemma_part in known_lemmas), None)


@lru_cache(maxsize=1 << 15)
def lemmatize_verb(word: str) -> str:
    """Return the lemma of the lowercase `word` as a verb. The prefix "co-" is dropped."""
    word = word.removeprefix("co-").replace("cofound", "found")
    if word in _get_irregular_verbs():
        return _get_irregular_verbs()[word]
    if word in _get_lemmas("verb"):
        return word
    return _strip_inflection(word, _VERB_ENDINGS, _get_lemmas("verb")) or word.removesuffix("ed").removesuffix("s")


@lru_cache(maxsize=1 << 15)
def lemmatize_noun(word: str) -> str:
    """Return the singular of the lowercase `word` as a noun."""
    word = word.removeprefix("co-").removeprefix("ex-").replace("cofound", "found")
    if word in _PLURALS or word.endswith(("ss", "us")):
        return _PLURALS.get(word, word)
    return _strip_inflection(word, _NOUN_ENDINGS, _get_noun_lemmas()) or word


@cache
def _get_noun_lemmas() -> frozenset[str]:
    return _get_lemmas("noun") | lexicon.get_words("jobs", "not_names")


def is_verb(word: str) -> bool:
    return lemmatize_verb(word) in _get_lemmas("verb")


def is_noun(word: str) -> bool:
    return lemmatize_noun(word) in _get_lemmas("noun")


def is_adjective(word: str) -> bool:
    return word in _get_lemmas("adj")


def is_adverb(word: str) -> bool:
    return word in _get_lemmas("adv")


def is_past_form(word: str) -> bool:
    """Return whether `word` can be a past tense or a past participle."""
    word = word.removeprefix("co-")
    return word in _INVARIANT_PAST_FORMS or (
        is_verb(word) and lemmatize_verb(word) != word and not word.endswith(("s", "ing", "er"))
    )


@lru_cache(maxsize=1 << 15)
def is_dictionary_word(word: str) -> bool:
    """Return whether the lowercase `word` is in the dictionary, unlike `pnpm` or `priya`."""
    is_in_lexicon = word in lexicon.get_words("function_words", "openers", "not_names", "jobs")
    return is_in_lexicon or is_noun(word) or is_verb(word) or is_adjective(word) or is_adverb(word)


@lru_cache(maxsize=4096)
def get_word_vector(word: str) -> NDArray[np.float32]:
    """Return the unit vector of `word`, or zeros if it has none."""
    vectors = load_model().vocab.vectors
    row = vectors.key2row.get(load_model().vocab.strings[word])
    if row is None:
        return np.zeros(vectors.shape[1], np.float32)
    word_vector: NDArray[np.float32] = vectors.data[row]
    return word_vector / (np.linalg.norm(word_vector) or np.float32(1))
