"""Extract the qualifiers that a candidate's predicate declares: an amount, a reason, or a prepositional object."""

import re

from extract.language import syntax
from extract.language.state import CandidateFact, PipelineState, Sentence, Word
from graph.model.literals import Value

_QUALIFIER_CUES = {
    "over": r"over|instead of|rather than|in preference to|vs\.?|versus|(?<=, )not",
    "because": r"because(?: of)?|due to|since(?= (?:it|they|we|its)\b)|as(?= (?:it|they)\b)|for(?= (?:its|their)\b)",
    "for": r"for(?! its\b| their\b| now\b)|as(?= (?:the|our)\b)",
}
_PHRASE_TERMINATORS = re.compile(
    r"[,;:()]| [-–—] |[.!]$|[.!] | (?:over|instead of|rather than|because|due to|since|for|but|so|after|as) "
)
_REASON_TERMINATORS = re.compile(r"[;(]|[.!]$|, (?:and|but|so) ")


def extract_qualifiers(state: PipelineState) -> None:
    for sentence in state.sentences:
        for candidate in sentence.candidates:
            declared_qualifiers = (
                {}
                if candidate.inferred or candidate.is_ending
                else state.ontology.predicates[candidate.predicate].qualifiers
            )
            for key, datatype in declared_qualifiers.items():
                value = (
                    _find_amount(candidate, sentence)
                    if datatype == "number"
                    else _find_text_qualifier(state, sentence, candidate, key)
                    if datatype == "text"
                    else None
                )
                if value:
                    candidate.qualifiers.setdefault(key, value)


def _find_amount(candidate: CandidateFact, sentence: Sentence) -> Value | None:
    """Return the monetary amount in the candidate's clause, unless it is a total shared by several parties."""
    head = candidate.frame.head
    object_words = {other_candidate.argument_words[1] for other_candidate in sentence.candidates}
    if (
        sum(
            other_candidate.frame.head is head and other_candidate.predicate == candidate.predicate
            for other_candidate in sentence.candidates
        )
        > 1
    ):
        return None
    for word in sentence.words:
        in_clause = head in word.iter_ancestors() and syntax.get_clause_verb(word) in (
            head,
            syntax.get_clause_verb(head),
        )
        if word.value and word.value.unit not in (None, "%") and word not in object_words and in_clause:
            return word.value
    return None


def _find_text_qualifier(state: PipelineState, sentence: Sentence, candidate: CandidateFact, key: str) -> Value | None:
    if key == "role":
        role = next((word for word in candidate.frame.slots.get("as", ()) if word.category in ("word", "title")), None)
        return Value(role.entity.name if role.entity else role.text) if role else None
    cue_regex = _QUALIFIER_CUES.get(key, re.escape(key.replace("_", " ")))
    if key == "over" and candidate.frame.lemma == "prefer":
        cue_regex += "|(?<=^ )to"
    start = candidate.argument_words[1].span[1]
    rest = state.text[start : sentence.span[1]]
    cue = re.search(rf"(?i)\b(?:{cue_regex}) (?:the |our |an? )?", rest)
    if not cue and key == "for" and sentence.words[0].lower == "for":
        start, rest = sentence.span[0], state.text[sentence.span[0] : candidate.argument_words[0].span[0]]
        cue = re.match(r"(?i)for (?:the |our )?", rest)
    if not cue or ";" in rest[: cue.start()]:
        return None
    terminator = (_REASON_TERMINATORS if key == "because" else _PHRASE_TERMINATORS).search(rest, cue.end())
    end = start + (terminator.start() if terminator else len(rest))
    if key != "because":
        verbs = [
            other_candidate.frame.head
            for other_candidate in sentence.candidates
            if other_candidate.frame.head.tag.startswith("VB")
        ]
        time_offsets = [_get_time_phrase_start(word) for word in sentence.words if word.category == "time"]
        clause_offsets = [word.span[0] for word in sentence.words if word.lower == "and" and word.next in verbs]
        end = min(
            (offset for offset in time_offsets + clause_offsets if start + cue.end() <= offset < end), default=end
        )
    text = " ".join(state.text[start + cue.end() : end].replace("`", "").split())
    return Value(text) if text else None


def _get_time_phrase_start(time: Word) -> int:
    return (time.previous if time.previous and time.previous.tag == "IN" else time).span[0]
