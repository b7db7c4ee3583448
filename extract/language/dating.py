"""Assign time expressions to candidate facts as their valid time."""

from itertools import islice

from extract.language import lexicon, syntax
from extract.language.state import CandidateFact, PipelineState, Sentence, Word
from extract.temporal.tagger import TimeExpression
from graph.model.extraction import LiteralMention
from graph.model.time_values import UNKNOWN, TimeValue

_START_WORDS = ("since", "from", "starting", "effective", "beginning")
_END_WORDS = ("until", "till", "through", "to", "thru")
_BOUND_WORDS = ("before", "after", "by", "than", "not")


def assign_valid_times(state: PipelineState) -> None:
    predicates = state.ontology.predicates
    for sentence in state.sentences:
        value_words = {
            c.argument_words[1]
            for c in sentence.candidates
            if isinstance(c.object, LiteralMention) and predicates[c.predicate].temporal != "eternal"
        }
        times = [word for word in sentence.words if word.category == "time" and word not in value_words]
        hosts = {time: _find_hosts(time, sentence) for time in times}
        for candidate in sentence.candidates:
            temporal = (
                predicates[candidate.predicate].temporal
                if not candidate.inferred
                else "event"
                if _is_past_tense(candidate.frame.clause)
                else "state"
            )
            attached_times = _select_times_for_object(
                candidate, sentence, [time for time in times if _is_attached(candidate, time, hosts[time])]
            )
            if isinstance(candidate.object, LiteralMention):
                attached_times = [
                    time
                    for time in attached_times
                    if all(time is not other_item.argument_words[1] for other_item in sentence.candidates)
                ]
            attached_times = attached_times or [time for time in times if _is_trailing_time(candidate, hosts[time])]
            if temporal == "state":
                _assign_state_interval(
                    state, candidate, attached_times or _find_detached_times(candidate, sentence, times, hosts)
                )
            else:
                candidate.is_ending = False
                if temporal == "event" and (
                    time := next(
                        (t for t in attached_times if _get_time_preposition(t) not in _BOUND_WORDS + _END_WORDS), None
                    )
                ):
                    expression = _resolve_time_direction(state, candidate, time)
                    candidate.valid_from = expression.first.time_value if expression.first else None
                    candidate.valid_to = expression.range_end
                    candidate.time_spans = (time.span,)


def _get_time_preposition(time: Word) -> str:
    """Return the word that determines the role of `time` in its fact."""
    previous_word = time.previous
    if (
        previous_word
        and previous_word.lower in ("in", "on", "from")
        and previous_word.follows("starting", "beginning", "effective", "effect")
    ):
        return "effective"
    event_noun = previous_word.head if previous_word and previous_word.lower in ("in", "on") else None
    if (
        event_noun and event_noun.is_noun and event_noun.head and event_noun.head.lower == "until"
    ):  # until her retirement in 2022
        return "until"
    if previous_word and previous_word.lower == "of" and previous_word.follows("as"):
        return "effective"
    return previous_word.lower if previous_word else ""


def _find_hosts(time: Word, sentence: Sentence) -> list[Word]:
    """Return the words that `time` may modify, up to its verb or the first head of a presupposed candidate."""
    modified_word = time.head if time.dep in ("compound", "nummod", "nmod", "poss") else None
    if modified_word and modified_word.i > time.i and modified_word.category == "word":  # the 2022 purchase
        return [modified_word]
    first_word = time.previous if time.previous and time.previous.tag in ("IN", "TO") else time
    adjacent_word = (
        first_word.previous.previous if first_word.previous and first_word.previous.text == "(" else first_word.previous
    )
    presupposed_candidates = [candidate for candidate in sentence.candidates if not candidate.frame.clause]
    if first_word is time or first_word.lower in ("since", "until", "from"):  # Acme, a customer of Beta since 2020, ...
        for candidate in presupposed_candidates:
            if adjacent_word is candidate.argument_words[1] and candidate.frame.shape != "hyphen":
                return [candidate.frame.head]
    heads = {candidate.frame.head for candidate in sentence.candidates}
    hosts: list[Word] = []
    for word in time.iter_ancestors():
        if word.is_verb and word.lower not in _START_WORDS:
            return [*hosts, word]
        if word in heads and not first_word.follows(","):
            if first_word.lower not in ("in", "on") and any(
                candidate.frame.head is word for candidate in presupposed_candidates
            ):
                return [word]
            hosts.append(word)
    return hosts or [word for word in sentence.words if word.dep == "ROOT"][:1]


def _is_attached(candidate: CandidateFact, time: Word, hosts: list[Word]) -> bool:
    frame = candidate.frame
    if frame.head in hosts[-1:] or (
        frame.head in hosts and (frame.shape == "deed" or isinstance(candidate.object, LiteralMention))
    ):
        return True
    clause = frame.clause or (
        syntax.get_clause_verb(frame.head)
        if isinstance(candidate.object, LiteralMention) or frame.shape.startswith("after")
        else None
    )
    if not clause:
        return isinstance(candidate.object, LiteralMention) and len(hosts) == 1 and not hosts[0].is_verb
    while clause not in hosts:
        head = clause.head
        shares_time = (
            clause.dep == "conj"
            and head
            and (time.i < head.i or head.precedes("and"))
            and not clause.get_children("nsubj")
            and _get_time_preposition(time) != "since"
        )
        is_simultaneous = (
            clause.dep in ("advcl", "acl")
            and clause.tag == "VBG"
            and not clause.get_children("mark")
            and clause.lemma in lexicon.get_words("succeeding")
        )
        is_announced = clause.dep == "ccomp" and head and head.lemma == "announce"
        if not head or not (clause.dep == "xcomp" or shares_time or is_simultaneous or is_announced):
            return False
        clause = head
    return True


def _is_trailing_time(candidate: CandidateFact, hosts: list[Word]) -> bool:
    """Return whether the time applies to the whole clause, as in "raised a round led by Acme in March"."""
    verb = hosts[-1] if hosts else None
    is_inside_object = verb and verb.dep == "acl" and verb.head and verb.head.dep == "dobj" and not verb.follows(",")
    return bool(
        is_inside_object
        and verb
        and verb.lemma == "lead"
        and syntax.get_clause_verb(verb) is (candidate.frame.clause or syntax.get_clause_verb(candidate.frame.head))
    )


def _find_detached_times(
    candidate: CandidateFact, sentence: Sentence, times: list[Word], hosts: dict[Word, list[Word]]
) -> list[Word]:
    """Return a time stated apart from its fact: "..., starting 4 May", or "...; her last day is 4 May"."""
    verbs = [word for word in sentence.words if word.is_verb and word.lower not in _START_WORDS]
    if not verbs:
        return [
            time
            for time in times
            if _get_time_preposition(time) in _START_WORDS and time.i > candidate.argument_words[1].i
        ][:1]
    since_times = [
        t for t in times if hosts[t] and hosts[t][-1].head is candidate.frame.clause and _is_since_clause(hosts[t][-1])
    ]
    if since_times or candidate.frame.lemma == "day":
        return (since_times or times)[:1]
    is_change = candidate.is_ending or candidate.source == "change"
    return [time for time in times if is_change and hosts[time] and _is_departure(candidate, hosts[time][-1])][:1]


def _is_since_clause(verb: Word) -> bool:
    return any(mark.lower == "since" for mark in verb.get_children("mark"))


def _is_departure(candidate: CandidateFact, verb: Word) -> bool:
    if any(day.lemma == "day" and day.follows("last", "final") for day in verb.get_children("nsubj")):
        return True
    if verb.head is candidate.frame.head and verb.follows("to"):  # "left to join Acme in May"
        return True
    has_same_subject = any(
        word.entity == candidate.subject or word in candidate.argument_words for word in syntax.get_subjects(verb)
    )
    is_succession = candidate.source == "change" and candidate.frame.head.head is verb
    return syntax.get_phrasal_lemma(verb) in lexicon.get_words("leaving") and (
        is_succession or (has_same_subject and not verb.get_children("dobj"))
    )


def _select_times_for_object(candidate: CandidateFact, sentence: Sentence, times: list[Word]) -> list[Word]:
    """Return the `times` that follow the candidate's object, as in "A in 2019 and B in 2021"."""
    object_indexes = sorted(
        {
            c.argument_words[1].i
            for c in sentence.candidates
            if c.frame.clause is candidate.frame.clause and c.argument_words[1].category != "time"
        }
    )
    if isinstance(candidate.object, LiteralMention):
        object_indexes = [word.i for word in sentence.words if word.category == "amount"] or object_indexes
    if len(times) < 2 or len(object_indexes) < 2:
        return times
    object_index = candidate.argument_words[1].i
    is_alternating = len(times) == len(object_indexes) and all(
        time.i < object_indexes[n] for n, time in enumerate(times)
    )
    if is_alternating and object_index in object_indexes:  # "2024 $3M, 2025 $4M"
        return [times[object_indexes.index(object_index)]]
    next_object_index = next((i for i in object_indexes if i > object_index), len(sentence.words))
    return (
        [time for time in times if object_index < time.i < next_object_index]
        or [time for time in times if time.i < object_indexes[0]]
        or times
    )


def _is_past_tense(verb: Word | None) -> bool:
    if not verb:
        return False
    auxiliaries = [auxiliary for auxiliary in verb.get_children("aux", "auxpass") if auxiliary.lower != "to"]
    if (
        not auxiliaries
        and (verb.dep in ("conj", "xcomp") or verb.follows("to"))
        and verb.tag != "VBD"
        and verb.tag != "VBZ"
        and verb.head
        and verb.head.is_verb
    ):
        return _is_past_tense(verb.head)
    return (auxiliaries[0] if auxiliaries else verb).tag == "VBD"


def _resolve_time_direction(state: PipelineState, candidate: CandidateFact, time: Word) -> TimeExpression:
    """Resolve a date without a year: the previous occurrence after a past tense, the next after "will", else the
    nearer.
    """
    past_expression, future_expression, verb = time.time_expression, time.future_time_expression, candidate.frame.clause
    assert past_expression and future_expression
    if (
        not (state.document_date and past_expression.first and future_expression.first)
        or _get_time_preposition(time) == "since"
    ):
        return past_expression
    auxiliaries = {child.lower for child in verb.get_children("aux")} if verb else set()
    is_upcoming = any(
        word.lower == "is" and word.follows("day") for word in islice(time.iter_preceding(), 2)
    )  # her last day
    if (
        is_upcoming
        or auxiliaries & {"will", "'ll"}
        or (_get_time_preposition(time) in _END_WORDS and not _is_past_tense(verb))
    ):
        return future_expression
    if (_is_past_tense(verb) or auxiliaries & {"has", "have"}) and _get_time_preposition(time) not in (
        "effective",
        "starting",
    ):
        return past_expression
    today = state.document_date.local_date
    return (
        future_expression
        if future_expression.first.start - today < today - past_expression.first.start
        or (verb and verb.lemma in ("join", "start", "leave", "move", "take"))
        else past_expression
    )


def _assign_state_interval(state: PipelineState, candidate: CandidateFact, times: list[Word]) -> None:
    start: TimeValue | None = None
    end: TimeValue | None = None
    for time in times:
        expression, preposition = _resolve_time_direction(state, candidate, time), _get_time_preposition(time)
        if not expression.first or preposition in _BOUND_WORDS:
            continue
        if expression.endpoint_spans:
            start, end = expression.first.time_value, expression.last.end_time_value if expression.last else None
        elif preposition in _END_WORDS:
            end = expression.first.end_time_value
        elif candidate.is_ending and not (
            preposition == "from" and any(_get_time_preposition(other_item) in _END_WORDS for other_item in times)
        ):
            end = expression.first.time_value if not end or preposition == "effective" else end
        elif not start or preposition in _START_WORDS:
            start = expression.first.time_value
        candidate.time_spans += (time.span,)
    is_ended = candidate.is_ending or candidate.is_past
    if start and end and end.end <= start.start:
        start, end = None, None
    ends_in_future = (
        end and state.document_date and end.end > state.document_date.end and not _is_past_tense(candidate.frame.clause)
    )
    candidate.is_ending = not start and (is_ended or bool(end and not ends_in_future))
    candidate.valid_from, candidate.valid_to = start, end or (UNKNOWN if is_ended else None)


def implies_ended_state(candidate: CandidateFact) -> bool:
    """Return whether the tense implies an ended state: true for "worked at" and "was CFO of", false for "joined" and
    "was named".
    """
    verb = candidate.frame.clause
    if not verb or isinstance(candidate.object, LiteralMention) or candidate.object.form == "people":
        return False
    adverbs = {child.lower for child in verb.get_children("advmod")}
    if adverbs & lexicon.get_words("formerly", "still"):
        return adverbs.isdisjoint(lexicon.get_words("still"))
    is_reported = verb.dep == "ccomp" or candidate.is_correction or candidate.frame.lemma == "day"
    return _is_past_tense(verb) and verb.lemma in lexicon.get_words("lasting") and not is_reported
