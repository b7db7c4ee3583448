"""Factuality filter: drop candidates in denials, questions, conditions, wishes, rumors and instructions."""

from extract.language import lexicon, placeholders, syntax
from extract.language.changes import has_ended, mark_ended_candidates
from extract.language.state import CandidateFact, Entity, PipelineState, Sentence, Word
from extract.language.titles import is_job

_AUXILIARIES = {
    "is",
    "are",
    "was",
    "were",
    "do",
    "does",
    "did",
    "has",
    "have",
    "can",
    "could",
    "would",
    "should",
    "had",
    "will",
}
_QUESTION_WORDS = {"who", "what", "where", "when", "why", "how", "which"}
_MAX_CUE_SENTENCE_WORDS = 12


def filter_asserted_candidates(state: PipelineState) -> None:
    for sentence in state.sentences:
        text = _get_lowercase_text(state, sentence)
        is_conditional = text.startswith(("provided ", "providing ", "pending "))
        if is_conditional or _is_question(sentence) or lexicon.compile_phrase_regex("afterthoughts").search(text):
            sentence.candidates = []
        mark_ended_candidates(sentence)
        sentence.candidates = [c for c in sentence.candidates if _is_asserted(state, sentence, c)]


def mark_corrections(state: PipelineState) -> None:
    """Mark the facts after a cue such as "Correction:", in its sentence or the next one that has any."""
    is_correction = False
    for sentence in state.sentences:
        has_cue = lexicon.compile_phrase_regex("corrections").search(_get_lowercase_text(state, sentence))
        is_correction = is_correction or bool(has_cue)
        for candidate in sentence.candidates:
            is_main_fact = candidate.frame.clause is not None or len(sentence.candidates) == 1
            candidate.is_correction = is_correction and is_main_fact and not candidate.is_ending
        is_correction = is_correction and not sentence.candidates and len(sentence.words) < _MAX_CUE_SENTENCE_WORDS


def _get_lowercase_text(state: PipelineState, sentence: Sentence) -> str:
    return state.text[slice(*sentence.span)].lower().replace("’", "'")


def _is_question(sentence: Sentence) -> bool:
    words = sentence.words
    if any(word.text.startswith("?") for word in words[-3:]):
        return True
    first, second = words[0], words[0].next
    if first.category != "word" or not second:
        return False
    is_inverted = (
        second.category == "name"
        or second.tag in ("PRP", "PRP$", "EX")
        or second.lower in ("the", "anyone")
        or placeholders.is_coined_name(second)
    )
    return (first.lower in _AUXILIARIES and is_inverted) or (
        first.lower in _QUESTION_WORDS and second.lower in _AUXILIARIES
    )


def _is_asserted(state: PipelineState, sentence: Sentence, candidate: CandidateFact) -> bool:
    frame = candidate.frame
    if candidate.inferred and candidate.is_ending:
        return False
    if any(_is_hedged(state, sentence, word) for word in (frame.head, frame.clause) if word) or _is_negated(candidate):
        return False
    if (frame.shape in ("path", "encoder") and _is_sought_position(frame.head)) or _is_errand(candidate):
        return False
    is_nominalization, clause = frame.shape == "deed", frame.clause
    if is_nominalization or candidate.source == "value":
        clause = clause or syntax.get_clause_verb(frame.head)
        is_cancelled_event = (
            is_nominalization
            and candidate.is_ending
            and state.ontology.predicates[candidate.predicate].temporal != "state"
        )
        if is_cancelled_event or _is_prospective(frame.head, clause):
            return False
    return not clause or _is_factual(clause, is_presupposed=is_nominalization and frame.head.dep.startswith("nsubj"))


def _is_sought_position(noun: Word) -> bool:
    """Return whether the position is not held, as in "applied for the CEO job" or "was mistaken for the CEO"."""
    if any(word.lemma in lexicon.get_words("seeking") for word in (noun, *noun.iter_ancestors())):
        return True
    is_position = is_job(noun) or noun.lemma in lexicon.get_words("posts")
    return (
        is_position and noun.dep == "pobj" and syntax.get_phrase_start(noun).follows("for", "with", "about", "against")
    )


def _is_errand(candidate: CandidateFact) -> bool:
    """Return whether the verb describes a visit: "went to Acme for a meeting" is not a change of employer."""
    frame = candidate.frame
    if frame.is_nominal or frame.lemma not in ("go", "come", "leave", "return", "be", "join", "head"):
        return False
    target, target_word = candidate.object, candidate.argument_words[1]
    if frame.lemma == "leave" and target_word.precedes("a", "an"):  # "left Acme a voicemail"
        return True
    if frame.lemma == "go" and target_word.follows("with") and isinstance(target, Entity) and target.kind == "person":
        return bool(target_word.precedes("to"))
    purposes = {word.lemma for preposition in ("for", "on", "by") for word in frame.slots.get(preposition, ())}
    return not lexicon.get_words("errands").isdisjoint(purposes - set(candidate.phrase.split()))


def _is_negated(candidate: CandidateFact) -> bool:
    """Return whether a modifier negates the noun or an argument: "a possible merger", "no customer", "A, not B"."""
    frame = candidate.frame
    modifiers = [] if frame.head.is_verb else frame.head.get_children("amod", "det", "neg", "compound", "preconj")
    modifier_texts = {modifier.lower for modifier in modifiers if modifier.lower != "next" or not frame.clause}
    modifier_texts |= {"neither"} if syntax.get_phrase_start(frame.head).follows("neither", "nor") else set()
    if modifier_texts & lexicon.get_words("unreal", "negations") and not has_ended(frame.clause):
        return True
    if any(
        modifier.lower in lexicon.get_words("negations")
        for argument in candidate.argument_words
        for modifier in argument.get_children("det", "preconj")
    ):
        return True
    return not candidate.is_ending and any(map(syntax.is_excluded, candidate.argument_words))


def _is_prospective(noun: Word, clause: Word | None) -> bool:
    """Return whether `noun` is only discussed (a deal) or expected (a figure)."""
    if noun.is_verb:
        return False
    is_topic = noun.dep == "pobj" and noun.lemma in lexicon.get_inverted_table("deeds") and noun.head is not None
    if is_topic and noun.head and noun.head.lower in ("about", "for", "against", "on"):
        return True
    if clause and noun.lemma in lexicon.get_inverted_table("deeds") and noun.dep == "dobj":
        factive_verbs = lexicon.get_words("holding", "dismissing", "vouching")
        if factive_verbs.isdisjoint((clause.lemma, syntax.get_phrasal_lemma(clause))) and not any(
            w.category == "time" for w in noun.children
        ):
            return True
    clause_words = [clause, *clause.get_children("nsubj", "attr")] if clause else []
    return any(word is not noun and word.lemma in lexicon.get_words("entertaining", "aiming") for word in clause_words)


def _is_hedged(state: PipelineState, sentence: Sentence, word: Word) -> bool:
    preceding_text = state.text[sentence.span[0] : word.span[1]].lower().replace("’", "'")
    for separator in (" but ", "; "):
        preceding_text = preceding_text.rpartition(separator)[2]
    return bool(lexicon.compile_phrase_regex("hedges").search(preceding_text))


def _is_factual(verb: Word, is_presupposed: bool = False) -> bool:
    """Return whether `verb`, and every verb that it is embedded under, is asserted as true."""
    function_words = {child.lower for child in verb.get_children("aux", "auxpass", "neg", "advmod", "preconj", "mark")}
    if function_words & lexicon.get_words("modals", "conditions") - {"once"} or _has_condition(verb):
        return False
    if function_words & lexicon.get_words("negations") and not (
        has_ended(verb) or is_presupposed or _is_contrastive_negation(verb)
    ):
        return False
    head = verb.head
    if not head:
        return not _is_instruction(verb)
    if verb.dep == "conj" and head.is_verb:
        if (
            verb.get_children("nsubj", "nsubjpass", "aux", "auxpass")
            or verb.tag in ("VBD", "VBZ")
            or verb.follows("but")
        ):
            return head.dep not in ("ccomp", "advcl") or _is_factual(head)
        return _is_factual(head)
    is_embedded_question = any(child.lower in _QUESTION_WORDS for child in verb.children) and verb.i > head.i
    if (
        is_embedded_question
        and (verb.dep == "ccomp" or (verb.dep == "advcl" and _is_instruction(head)))
        and head.lemma != "be"
    ):
        return False  # "knows who owns it", "find out when she joined"
    if verb.dep == "ccomp" and verb.i < head.i:
        return head.lemma not in lexicon.get_words("entertaining") or bool(head.get_children("dobj"))
    if verb.dep == "ccomp" or (verb.dep == "acl" and verb.get_children("mark")):
        if not _asserts_complement(head, verb):
            return False
        return (head.lemma in lexicon.get_words("noting") and not head.get_children("neg")) or _is_governor_factual(
            head
        )
    if verb.dep == "pcomp":
        return _is_gerund_factual(verb, head)
    if verb.dep == "xcomp" or "to" in function_words:
        return _entails_infinitive(head) and (head.lemma != "be" or _is_decided(head)) and _is_governor_factual(head)
    if verb.dep == "advcl" and function_words & {"when", "once", "until", "before"} and verb.tag in ("VBZ", "VBP"):
        return False
    return verb.dep != "csubj"


def _is_governor_factual(word: Word) -> bool:
    """Return whether `word` is asserted. An adjective depends on its copula: "it isn't clear that"."""
    verb = word if word.is_verb else word.head if word.dep == "acomp" else None
    return not verb or _is_factual(verb)


def _asserts_complement(main_verb: Word, verb: Word) -> bool:
    """Return whether `main_verb` asserts its clause: true for "confirmed that" and "the news is that", false for "joked
    that".
    """
    lemmas = {
        word.lemma
        for word in ([*main_verb.get_children("nsubj", "acomp", "attr")] if main_verb.lemma == "be" else [main_verb])
    }
    if lemmas & lexicon.get_words("entertaining") or (main_verb.lemma == "report" and not main_verb.is_verb):
        return False
    return bool(lemmas & lexicon.get_words("vouching")) or not any(
        mark.lower == "that" for mark in verb.get_children("mark")
    )


def _is_decided(copula: Word) -> bool:
    """Return True for "Ana is to join" and "the decision is to use", and False for "the plan is to use"."""
    subjects = copula.get_children("nsubj")
    return copula.precedes("to") and all(
        w.category == "name" or w.lemma in lexicon.get_words("verdicts") for w in subjects
    )


def _is_gerund_factual(verb: Word, preposition: Word) -> bool:
    """Return whether a verb after a preposition happened: "after joining", but not "close to joining" or "barred from
    joining".
    """
    governor_lemma = preposition.head.lemma if preposition.head else ""
    if verb.tag == "VB" or governor_lemma in lexicon.get_words("entertaining"):
        return False
    if preposition.lower in ("to", "from", "on"):
        return governor_lemma in lexicon.get_words("moving") or governor_lemma.startswith("congrat")
    return preposition.lower in ("after", "before", "since", "by", "while", "for", "upon", "with")


def _entails_infinitive(governor: Word) -> bool:
    """Return whether the infinitive happens: after "went on" or "is going", but not "was going" or "is said"."""
    if not (governor.is_verb or governor.tag == "JJ") or lexicon.get_words("doing").isdisjoint(
        (governor.lemma, governor.lower)
    ):
        return False
    if governor.lower == "going":
        return any(aux.tag != "VBD" for aux in governor.get_children("aux"))
    return governor.lemma not in ("say", "report") or not syntax.is_passive(governor)


def _has_condition(verb: Word) -> bool:
    marks = [mark.lower for clause in verb.get_children("advcl") for mark in clause.get_children("mark", "advmod")]
    return not lexicon.get_words("conditions").isdisjoint(marks) and verb.tag not in ("VBD", "VBZ")


def _is_contrastive_negation(verb: Word) -> bool:
    """Return whether the negation applies to something else, as in "not only ..." and "is not X but Y"."""
    return any(child.precedes("only", "just") for child in verb.get_children("neg", "preconj"))


def _is_instruction(verb: Word) -> bool:
    return not verb.get_children("nsubj", "nsubjpass", "expl") and (
        verb.tag == "VB" or (verb.lower == verb.lemma and verb.tag == "VBP")
    )
