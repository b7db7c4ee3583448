"""The pipeline's state for one text. Each component sets its own fields."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from extract.language.glossary import augment_ontology
from extract.language.markdown.plain_text import PlainText
from extract.language.model.decoding import Mention, WindowPrediction
from extract.temporal.tagger import TimeExpression
from graph.model.extraction import ExtractedFact, ExtractionContext, LiteralMention, Span
from graph.model.literals import Value
from graph.model.ontology import Ontology
from graph.model.time_values import EndTime, TimeValue

type WordCategory = Literal["word", "name", "title", "time", "amount"]
type EntityForm = Literal["name", "coined", "bare", "definite", "indefinite", "self", "people", "unresolved"]
type KindProbabilities = Mapping[str, float]
"""The probability that an entity is a person, an organization, a place or a thing."""
_REASON_MARKERS = ("because", "since", "so", "due", "given", ";", "—", "–", "instead", "rather", "over")


@dataclass(frozen=True)
class Entity:
    name: str
    span: Span | None
    form: EntityForm
    """`coined` is a lowercase word not in the dictionary, `self` is "I" or "we", and `people` is a demonym such as
    "Dutch".
    """
    kinds: KindProbabilities
    class_key: str | None = None
    is_known: bool = False

    @cached_property
    def kind(self) -> str:
        return max(self.kinds, key=self.kinds.__getitem__)


@dataclass(eq=False, repr=False, slots=True)
class Word:
    """A token, or a complete name, title, time or amount, which the parser treats as one token."""

    text: str
    span: Span
    category: WordCategory = "word"
    lower: str = ""
    label: str = ""
    """The label from spaCy's entity recognizer."""
    entity: Entity | None = None
    time_expression: TimeExpression | None = None
    future_time_expression: TimeExpression | None = None
    value: Value | None = None

    i: int = 0
    segment: int = 0
    """The index of its sentence segment. Colons, semicolons, dashes and brackets separate segments."""
    lemma: str = ""
    tag: str = ""
    is_verb: bool = False
    is_noun: bool = False
    dep: str = ""
    head: Word | None = None
    children: list[Word] = field(default_factory=list)
    previous: Word | None = None
    next: Word | None = None

    def __post_init__(self) -> None:
        self.lower = self.text.lower().replace("’", "'")

    def __repr__(self) -> str:
        return self.text

    def set_tag(self, tag: str) -> None:
        self.tag, self.is_verb, self.is_noun = tag, tag.startswith("VB"), tag.startswith("NN")

    def get_children(self, *deps: str) -> list[Word]:
        return [child for child in self.children if child.dep in deps] if self.children else []

    def iter_ancestors(self) -> Iterator[Word]:
        word = self.head
        while word:
            yield word
            word = word.head

    def iter_forward(self) -> Iterator[Word]:
        """Yield this word and the rest of its sentence."""
        word: Word | None = self
        while word:
            yield word
            word = word.next

    def iter_preceding(self) -> Iterator[Word]:
        """Yield the words before this one, nearest first."""
        word = self.previous
        while word:
            yield word
            word = word.previous

    def follows(self, *lowers: str) -> bool:
        return self.previous is not None and self.previous.lower in lowers

    def precedes(self, *lowers: str) -> bool:
        return self.next is not None and self.next.lower in lowers


@dataclass(eq=False)
class PredicateFrame:
    """A verb or noun and its slot fillers: `subj`, `obj`, `self`, `of`, and each preposition."""

    head: Word
    lemma: str
    slots: dict[str, list[Word]]
    is_nominal: bool = False
    modifiers: frozenset[str] = frozenset()
    clause: Word | None = None
    """The verb that asserts the frame. None if it is presupposed, as in "Acme's CFO Jane Doe"."""
    is_ending: bool = False
    shape: str = "clause"


class EncoderScore(NamedTuple):
    logit: float
    ended_logit: float
    mention_logit: float
    """The lower of the two arguments' logits as mentions."""
    spans_sentences: bool


@dataclass(eq=False)
class CandidateFact:
    """A possible fact, before filtering and conversion to an `ExtractedFact`."""

    subject: Entity
    predicate: str
    object: Entity | LiteralMention
    argument_words: tuple[Word, Word]
    """The words of the subject and the object, which may be pronouns."""
    frame: PredicateFrame
    phrase: str
    source: str
    """The component that produced it."""
    fit: float = 1.0
    is_ending: bool = False
    is_past: bool = False
    """Whether the state is over, even if the sentence does not say when or that it ended: "worked at"."""
    is_correction: bool = False
    inferred: bool = False
    swapped: bool = False
    qualifiers: dict[str, Value] = field(default_factory=dict)
    valid_from: TimeValue | None = None
    valid_to: EndTime = None
    time_spans: tuple[Span, ...] = ()
    pair_log_odds: float | None = None
    """The pair model's log-odds, for a predicate that it was trained on."""
    rule_logit: float = 0.0
    encoder_score: EncoderScore | None = None
    """None if the encoder did not find this fact."""
    confidence: float = 0.0

    def get_triple(self) -> tuple[str, str, str]:
        target = self.object.name if isinstance(self.object, Entity) else self.object.source_text
        return self.subject.name, self.predicate, target


@dataclass(eq=False)
class Sentence:
    span: Span
    words: list[Word]
    frames: list[PredicateFrame] = field(default_factory=list)
    candidates: list[CandidateFact] = field(default_factory=list)

    @cached_property
    def length(self) -> int:
        """Count the words, excluding a reason clause that may follow a decision."""
        return next((word.i for word in self.words[3:] if word.lower in _REASON_MARKERS), len(self.words))


@dataclass(eq=False)
class PipelineState:
    plain: PlainText
    """Every span of the pipeline refers to this text, until the facts are built."""
    document_date: TimeValue | None
    context: ExtractionContext
    is_english: bool = True
    times: list[TimeExpression] = field(default_factory=list)
    known_classes: Mapping[str, str | None] = field(default_factory=dict)
    sentences: list[Sentence] = field(default_factory=list)
    predictions: list[WindowPrediction] | None = None
    extracted_facts: list[ExtractedFact] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.plain.text

    @cached_property
    def ontology(self) -> Ontology:
        """Return the knowledge base's ontology, augmented with phrases."""
        return augment_ontology(self.context.ontology).ontology

    @cached_property
    def mentions(self) -> dict[Span | None, Mention]:
        """Return the encoder's mentions by span, least likely first. Of several at one span, the likeliest counts."""
        mentions = (mention for window in self.predictions or () for mention in window.mentions)
        return {mention.span: mention for mention in sorted(mentions, key=lambda mention: mention.logit)}

    def iter_words(self) -> Iterator[Word]:
        return (word for sentence in self.sentences for word in sentence.words)

    def find_word(self, span: Span) -> tuple[Sentence, Word] | None:
        """Return the first word that overlaps `span`, with its sentence."""
        index = bisect_right(self.sentences, span[0], key=lambda sentence: sentence.span[0]) - 1
        words = self.sentences[index].words if index >= 0 else []
        word = next((word for word in words if word.text and span[0] < word.span[1] and word.span[0] < span[1]), None)
        return (self.sentences[index], word) if word else None

    def merge_words(self, words: list[Word], category: WordCategory) -> Word:
        """Return one word that spans `words`."""
        start, end = words[0].span[0], words[-1].span[1]
        labels = [word.label for word in words if word.label]
        label = max(labels, key=labels.count, default="")
        return Word(" ".join(self.text[start:end].split()), (start, end), category, label=label)


def link_words(words: list[Word]) -> list[Word]:
    """Set the index and the neighbors of each of `words`."""
    for i, (previous_word, word, next_word) in enumerate(zip([None, *words], words, [*words[1:], None], strict=False)):
        word.i, word.previous, word.next = i, previous_word, next_word
    return words
