"""Merge each job title, such as "Chief Financial Officer", into one word that is not part of a name."""

from extract.language import english, lexicon
from extract.language.state import PipelineState, Word, link_words


def mark_titles(state: PipelineState) -> None:
    for sentence in state.sentences:
        words: list[Word] = []
        next_index = 0
        for word in sentence.words:
            if word.i < next_index:
                continue
            if not _is_title_head(word):
                words.append(word)
                continue
            parts = [word]
            while words and words[-1].category == "word" and words[-1].lower in lexicon.get_words("ranks", "fields"):
                parts.insert(0, words.pop())
            parts += _get_title_complement(word)
            if (
                len(parts) == 1
                and word.text.islower()
                and english.is_verb(word.lower)
                and not word.lower.endswith("founder")
            ):
                words.append(word)
                continue
            title = state.merge_words(parts, "title")
            title.lemma = english.lemmatize_noun(word.lower.removeprefix("vice-"))
            words.append(title)
            next_index = parts[-1].i + 1
        sentence.words = link_words(words)


def is_job(word: Word) -> bool:
    return word.category == "title" or (
        word.category == "word" and word.is_noun and word.lemma in lexicon.get_words("jobs")
    )


def _is_title_head(word: Word) -> bool:
    jobs, next_word = lexicon.get_words("jobs"), word.next
    if word.category != "word" or word.lower.removeprefix("co-").removeprefix("ex-").removeprefix("vice-") not in jobs:
        return False
    if word.lower in lexicon.get_words("ranks") and _precedes_job_noun(word):
        return False
    if word.lower in ("lead", "head", "chair", "hire", "coach") and word.text.islower():
        return not word.precedes("the", "a", "an", "up") and not (
            next_word and next_word.text[0].isupper() and not word.follows(*lexicon.get_words("fields"))
        )
    if word.text.islower() or not word.text[-1].islower():
        return word.lower not in ("pm", "em", "md", "gm", "ae", "dev") or (
            word.text.isupper() and not word.follows(",")
        )
    if (
        next_word
        and next_word.text[0].isupper()
        and lexicon.get_inverted_table("kind_words").get(next_word.lower) == "organization"
    ):
        return False  # Principal Capital
    if word.lower in ("dev", "dean", "head", "pilot", "anchor") and not word.precedes("of", "at"):
        return False
    previous_word = word.previous
    if word.follows("with", "on", "over", "use", "uses", "chose", "picked") and not (
        next_word and (next_word.text[0].isupper() or next_word.lower == "of")
    ):
        return False  # a product: "went with Clerk"
    ends_name = (
        previous_word
        and previous_word.text[0].isupper()
        and previous_word.lower not in lexicon.get_words("ranks", "fields", "function_words", "former")
    )
    return not ends_name or bool(
        next_word and (next_word.text[0].isupper() or next_word.lower in ("of", "and", "&", "at"))
    )


def _precedes_job_noun(word: Word) -> bool:
    next_word = word.next
    while (
        next_word
        and next_word.lower not in lexicon.get_words("jobs")
        and next_word.lower in lexicon.get_words("ranks", "fields")
    ):
        next_word = next_word.next
    return next_word is not None and next_word.lower in lexicon.get_words("jobs")


def _get_title_complement(job: Word) -> list[Word]:
    """Return "of Engineering" in "VP of Engineering", unless those words start a longer name."""
    parts, word = [], job.next
    if word and word.lower in ("of", "for"):
        parts, word = [word], word.next
    elif not job.text.endswith("VP"):
        return []
    while word and (word.lower in lexicon.get_words("fields") or word.lower in ("staff", "global")):
        parts.append(word)
        word = word.next
    if word and word.category == "word" and word.text[0].isupper() and not (word.next and word.next.text[0].isupper()):
        return []
    return parts if parts and parts[-1].lower not in ("of", "for", "project", "program", "programme", "it") else []
