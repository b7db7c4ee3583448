"""The spaCy pipeline: spaCy's own entity recognizer, tagger and parser, with our components around them."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from spacy.attrs import IS_SPACE, NORM, PREFIX, SHAPE, SUFFIX  # type: ignore[import-not-found]
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import compile_infix_regex
from thinc.api import NumpyOps
from threadpoolctl import ThreadpoolController

from extract.language import (
    agreement,
    attributes,
    changes,
    clauses,
    confidence,
    dating,
    encoder_candidates,
    english,
    fact_builder,
    fields,
    kinds,
    lexicon,
    literals,
    names,
    nouns,
    pairs,
    parse_repair,
    progress,
    qualifiers,
    references,
    relations,
    rule_confidence,
    sentences,
    shorthand,
    skeleton,
    stance,
    titles,
    unlisted,
    works,
)
from extract.language.state import PipelineState, Word

Step = Callable[[PipelineState], None]

_MODEL_LEXICAL_ATTRIBUTES = (NORM, PREFIX, SUFFIX, SHAPE, IS_SPACE)
"""The only lexical attributes that the models use. By default, twenty more are computed for each new word."""

_SINGLE_TOKEN = re.compile(
    r"[A-Za-z]+|[CFcf]#|(?:@[\w-]+|src|apps|packages|libs?|services|pkg|internal|cmd|tests?)(?:/[\w.-]*\w)+"
)
"""Plain words, which need no tokenizer rules, and paths, which those rules would split."""

BEFORE_PARSING: dict[str, Step] = {
    "works": works.mark_work_titles,
    "known_names": names.mark_known_names,
    "encoder": encoder_candidates.run_encoder,
    "times": literals.mark_times,
    "amounts": literals.mark_amounts,
    "titles": titles.mark_titles,
    "names": names.mark_names,
    "kinds": kinds.classify_names,
}
AFTER_PARSING: dict[str, Step] = {
    "parse_repair": parse_repair.repair_parse,
    "descriptions": kinds.apply_descriptions,
    "references": references.resolve_references,
    "clauses": clauses.build_clause_frames,
    "nouns": nouns.build_noun_frames,
    "credits": works.build_work_frames,
    "relations": relations.extract_relations,
    "attributes": attributes.extract_attributes,
    "progress": progress.extract_progress,
    "changes": changes.extract_changes,
    "shorthand": shorthand.extract_implicit_relations,
    "unlisted": unlisted.extract_unlisted_relations,
    "pairs": pairs.score_pairs,
    "rule_stance": stance.filter_asserted_candidates,
    "rule_confidence": rule_confidence.score_rule_candidates,
    "fields": fields.extract_fields,
    "agreement": agreement.merge_candidates,
    "stance": stance.filter_asserted_candidates,
}
FROM_SCORING: dict[str, Step] = {
    "confidence": confidence.score_candidates,
    "corrections": stance.mark_corrections,
    "dating": dating.assign_valid_times,
    "qualifiers": qualifiers.extract_qualifiers,
    "wider_places": shorthand.extract_enclosing_places,
    "facts": fact_builder.build_extracted_facts,
}


@cache
def load_pipeline() -> Language:
    nlp = english.load_model()
    _configure_tokenizer(nlp)
    _optimize_models(nlp)
    for name, step in {**BEFORE_PARSING, **AFTER_PARSING, **FROM_SCORING}.items():
        Language.component(name, func=_wrap_as_component(step))
    nlp.disable_pipe("lemmatizer")  # only its tables are used
    recognizer = nlp.remove_pipe("ner")[1]
    Language.factory("recognizer", func=lambda nlp, name: recognizer)
    for name in ("sentences", "capitals", "recognizer", "labels", *BEFORE_PARSING, "skeleton"):
        nlp.add_pipe(name, before="tok2vec")
    for name in ("parse", *AFTER_PARSING, *FROM_SCORING):
        nlp.add_pipe(name)
    return nlp


def run_pipeline(states: Iterable[PipelineState], disabled_components: Iterable[str] = ()) -> None:
    nlp = load_pipeline()
    # Outside a memory zone, the vocabulary would retain every word it has seen. The matrices are too small to benefit
    # from a second BLAS thread, which would only busy-wait.
    with nlp.memory_zone(), _get_thread_pool_controller().limit(limits=1, user_api="blas"):
        for _ in nlp.pipe(map(tokenize_text, states), disable=disabled_components):
            pass


@cache
def _get_thread_pool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def tokenize_text(state: PipelineState) -> Doc:
    # Tokenizing a long run without whitespace takes superlinear time, and no name is this long.
    doc = load_pipeline().make_doc(re.sub(r"\S{120,}|~(?=\d)", lambda match: " " * len(match[0]), state.text))
    doc.user_data["state"] = state
    return doc


def get_pipeline_state(doc: Doc) -> PipelineState:
    state: PipelineState = doc.user_data["state"]
    return state


def _wrap_as_component(step: Step) -> Callable[[Doc], Doc]:
    def run_step(doc: Doc) -> Doc:
        step(get_pipeline_state(doc))
        return doc

    return run_step


def _optimize_models(nlp: Language) -> None:
    vocabulary: Any = nlp.vocab
    vocabulary.lex_attr_getters = {key: vocabulary.lex_attr_getters[key] for key in _MODEL_LEXICAL_ATTRIBUTES}
    components: dict[str, Any] = dict(nlp.components)
    ops = NumpyOps(use_blis=False)  # numpy multiplies matrices three times as fast as the default
    for name in ("ner", "tok2vec", "tagger", "parser"):
        for layer in components[name].model.walk():
            layer.ops = ops


def _configure_tokenizer(nlp: Language) -> None:
    """Keep Hyun-woo and auth-service as one token each, and still split Melbourne-based and ex-Acme."""
    participle_suffixes = "|".join(sorted(lexicon.get_words("participle_tails")))
    infixes = [infix for infix in nlp.Defaults.infixes or () if "-|–|—" not in str(infix)]
    infixes += [
        rf"(?<=[\w.])(?<!\b[Cc]o)-(?=(?:{participle_suffixes})\b)",
        r"(?<=\b[Ee]x)-(?=[A-Z])",
        r"(?<=\bthen)-",
        r"–|—|--+",
        r"(?<=ish|can|ian|man|nch)-(?=American)",
        r"(?<=\w)[(;]",
    ]
    tokenizer: Any = nlp.tokenizer
    tokenizer.token_match = _SINGLE_TOKEN.fullmatch
    tokenizer.rules = {
        text: parts for text, parts in tokenizer.rules.items() if text not in ("):", "(:", "8)", "(;", ");")
    }
    tokenizer.infix_finditer = compile_infix_regex(infixes).finditer


@Language.component("sentences")
def _split_sentences(doc: Doc) -> Doc:
    state, tokens = get_pipeline_state(doc), doc.to_array(["IDX", "LENGTH", "IS_SPACE"]).tolist()
    spans = ((start, start + length) for start, length, is_space in tokens if not is_space)
    sentences.split_sentences(state, (Word(state.text[start:end], (start, end)) for start, end in spans))
    return doc


@Language.component("capitals")
def _select_recognizer_input(doc: Doc) -> Doc:
    """Pass only possible names and their neighbors to the entity recognizer, which is the slowest component."""
    words = [
        word
        for sentence in get_pipeline_state(doc).sentences
        for word in names.select_capitalized_windows(sentence.words)
    ]
    reduced_doc = Doc(doc.vocab, [word.text for word in words])
    reduced_doc.user_data.update(doc.user_data, words=words)
    return reduced_doc


@Language.component("labels")
def _copy_entity_labels(doc: Doc) -> Doc:
    for entity in doc.ents:
        for word in doc.user_data["words"][entity.start : entity.end]:
            word.label = entity.label_
    return doc


@Language.component("skeleton")
def _build_parser_input(doc: Doc) -> Doc:
    segments = list(skeleton.iter_segments(get_pipeline_state(doc)))
    parser_tokens = [(word, text, n == 0) for segment in segments for n, (word, text) in enumerate(segment)]
    parser_doc = Doc(
        doc.vocab, [text for _, text, _ in parser_tokens], sent_starts=[is_start for _, _, is_start in parser_tokens]
    )
    parser_doc.user_data.update(doc.user_data, words=[word for word, _, _ in parser_tokens])
    return parser_doc


@Language.component("parse")
def _copy_parse(doc: Doc) -> Doc:
    skeleton.copy_parse(doc.user_data["words"], ((token.tag_, token.dep_, token.head.i) for token in doc))
    skeleton.join_segments(get_pipeline_state(doc))
    return doc
