"""Rebuild extract/language/weights.npz.

Three linear models are fitted in turn, each on what the pipeline makes of the text with the ones before it:
the kind of a name, the relation between a pair of mentions, and the confidence of a claim. The data is
KnowledgeNet's training part (Mesquita et al., EMNLP 2019, CC BY-SA 4.0), the names in YAGO11k (Dasgupta et al.,
EMNLP 2018, from YAGO3) and the model-labelled tidy notes, which are also retold with other names.
"""

import numpy as np

from extract.language import kinds, pairs, paths, pipeline, placeholders, rule_confidence, stance, weights
from extract.language.markdown.parser import parse_markdown
from extract.language.state import Entity, PipelineState
from extract.training.labels import read_rows, read_training_notes
from extract.training.linear import renaming
from extract.training.linear.fitting import fit_linear_model
from extract.training.public_sets import RELATIONS
from extract.training.scoring import add_implied_labels, names_overlap, normalize_name, score_knowledgenet_row
from graph.model.extraction import ExtractionContext
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.model.time_values import parse_optional_time

FOLD_COUNT = 4
AUGMENTATIONS_PER_NOTE = 5
STEPS = [
    *pipeline.BEFORE_PARSING,
    "skeleton",
    "tok2vec",
    "tagger",
    "parser",
    "parse",
    *pipeline.AFTER_PARSING,
    *pipeline.FROM_SCORING,
]
KNOWLEDGENET = {
    keys[0].lstrip("~"): "~" + name if keys[0][0] == "~" else name for name, keys in RELATIONS["knowledgenet"].items()
}
"""For a starter predicate, its KnowledgeNet relation. `~` exchanges subject and object."""


def load_training_notes():
    notes = [add_implied_labels(note) for note in read_training_notes() if note.id.startswith("tidy")]
    return [
        {"text": note.text, "date": note.date}
        | {
            key: [vars(x) for x in note.labels if x.is_optional == (key == "optional")]
            for key in ("expected", "optional")
        }
        for note in notes
    ]


def run_pipeline_until(step, rows):
    rows = [row for row in rows if parse_markdown(row["text"]).text == row["text"]]  # labels refer to its offsets
    states = [
        PipelineState(
            parse_markdown(row["text"]), parse_optional_time(row.get("date")), ExtractionContext(), predictions=[]
        )
        for row in rows
    ]
    for start in range(0, len(states), 64):
        pipeline.run_pipeline(states[start : start + 64], disabled_components=STEPS[STEPS.index(step) :])
    return list(zip(rows, states, strict=True))


def overlaps_span(word, span):
    return word.span[0] < span[1] and span[0] < word.span[1]


def iter_knowledgenet_facts(row):
    """Yield the gold triples as (subject span, our predicate, object span)."""
    for key in paths.ARGUMENT_KINDS:
        relation = KNOWLEDGENET[key]
        for triple in row["triples"]:
            if triple["p"] == relation.lstrip("~"):
                spans = triple["s_span"], triple["o_span"]
                yield (spans[1], key, spans[0]) if relation[0] == "~" else (spans[0], key, spans[1])


def get_gold_kind(row, word):
    """Return the kind of the name `word`, as implied by the labelled facts."""
    if "triples" not in row:
        return next(
            (
                kind
                for name, kind in renaming.infer_name_kinds(row).items()
                if normalize_name(name) == normalize_name(word.text)
            ),
            None,
        )
    for subject, key, target in iter_knowledgenet_facts(row):
        for span, kind in zip((subject, target), paths.ARGUMENT_KINDS[key], strict=True):
            if overlaps_span(word, span) and kind != "time" and (key, span) != ("founded", subject):
                return kind
    return None


def train_kinds(rows):
    inputs, targets = [], []
    for row, state in run_pipeline_until("kinds", rows):
        for word in state.iter_words():
            if (word.category == "name" or placeholders.is_coined_name(word)) and (kind := get_gold_kind(row, word)):
                features, vector = kinds.build_name_features(word)
                variants = [(features, vector)]
                if len(inputs) % 5 == 0:  # so that the context features are predictive on their own
                    variants.append(([name for name in features if name.startswith("near ")], vector * 0))
                inputs += variants
                targets += [[kind == other_key for other_key in kinds.KINDS]] * len(variants)
    return fit_linear_model(
        kinds.KINDS, inputs, targets, exclusive=True, penalty=4.0, dense_penalty=1.5, min_feature_count=4, steps=100
    )


def get_pair_label(row, pair, key):
    """Return 1, 0, or NaN if the labels are inconclusive."""
    if key not in pair.predicates:
        return np.nan
    argument_pairs = [(pair.subject, pair.target), (pair.target, pair.subject)][: 1 + (key == "spouse_of")]
    if "triples" in row:
        if KNOWLEDGENET[key].lstrip("~") not in row["annotated"]:
            return np.nan
        facts = [(s, o) for s, other_key, o in iter_knowledgenet_facts(row) if other_key == key]
        return any(
            overlaps_span(subject, s) and overlaps_span(target, o)
            for s, o in facts
            for subject, target in argument_pairs
        )

    def contains_pair(facts):
        return any(
            names_overlap(fact["subject"], subject.entity.name)
            and names_overlap(fact["object"], target.entity.name if target.entity else target.text)
            for fact in facts
            for subject, target in argument_pairs
            if key in (fact["predicate"], *STARTER_ONTOLOGY.predicates[fact["predicate"]].parents)
        )

    return (
        np.nan
        if not row["expected"]
        else 1
        if contains_pair(row["expected"])
        else np.nan
        if contains_pair(row["optional"])
        else 0
    )


def train_pairs(parsed):
    """Return the full model, and for each fold a model trained without that fold's rows."""
    examples = []
    for number, (row, state) in enumerate(parsed):
        for sentence in state.sentences:
            for pair in paths.iter_mention_pairs(sentence):
                target = [get_pair_label(row, pair, key) for key in paths.ARGUMENT_KINDS]
                if not np.isnan(target).all():
                    examples.append((get_fold(number), paths.PairFeatureBuilder(sentence)(pair), target))

    def fit_without_fold(fold):
        training_examples = [example for example in examples if example[0] != fold]
        inputs, targets = [example[1] for example in training_examples], [example[2] for example in training_examples]
        return fit_linear_model(
            paths.ARGUMENT_KINDS, inputs, targets, penalty=1.0, dense_penalty=0.3, shared=1.0, steps=100
        )

    return fit_without_fold(None), [fit_without_fold(fold) for fold in range(FOLD_COUNT)]


def get_fold(number):
    return number // 20 % FOLD_COUNT  # neighbouring rows come from one document


def get_candidate_label(row, sentence, candidate):
    """Return whether `candidate` is correct, or None if the labels are inconclusive."""
    target = candidate.object.name if isinstance(candidate.object, Entity) else candidate.object.source_text
    proposal = {"subject": candidate.subject.name, "predicate": candidate.predicate, "object": target}
    if candidate.subject.form == "unresolved" or getattr(candidate.object, "form", "") == "unresolved":
        return None
    if "triples" in row:
        scored_proposals = score_knowledgenet_row(row, [proposal]).judged
        return (
            all(is_correct for _, is_correct in scored_proposals)
            if scored_proposals and candidate.subject.form != "self"
            else None
        )

    def contains_candidate(facts):
        return any(
            fact["predicate"] == candidate.predicate
            and any(names_overlap(fact["subject"], s) and names_overlap(fact["object"], o) for s, o in argument_pairs)
            for fact in facts
        )

    symmetric = not candidate.inferred and STARTER_ONTOLOGY.predicates[candidate.predicate].symmetric
    argument_pairs = [(candidate.subject.name, target), (target, candidate.subject.name)][: 1 + symmetric]
    return (
        True
        if contains_candidate(row["expected"])
        else None
        if contains_candidate(row["optional"]) or candidate.inferred
        else False
    )


def score_out_of_fold(parsed, fold_models):
    """Run each state up to the confidence step, with pair scores from a model that was not trained on it."""
    for number, (_, state) in enumerate(parsed):
        pairs.score_pairs(state, fold_models[get_fold(number)])
        stance.filter_asserted_candidates(state)


def train_confidence(parsed):
    examples = [
        (rule_confidence.build_candidate_features(sentence, candidate, candidate.predicate), [is_correct])
        for row, state in parsed
        for sentence in state.sentences
        for candidate in sentence.candidates
        if (is_correct := get_candidate_label(row, sentence, candidate)) is not None
    ]
    return fit_linear_model(
        ["right"], *zip(*examples, strict=True), penalty=3.0, dense_penalty=0.5, min_feature_count=4, steps=300
    )


def train_linear_models(data_directory):
    knowledgenet_rows, notes = read_rows(data_directory / "knowledgenet" / "train.jsonl"), load_training_notes()
    name_generator = renaming.NameGenerator(data_directory)
    models = {
        "kinds": train_kinds(
            [
                *knowledgenet_rows,
                *notes,
                *(name_generator.substitute_names(row) for row in notes * AUGMENTATIONS_PER_NOTE),
            ]
        )
    }
    weights.load_models().update(models)
    parsed = run_pipeline_until(
        "pairs", [*knowledgenet_rows, *(row for note in notes for row in (note, name_generator.substitute_names(note)))]
    )
    models["pairs"], fold_models = train_pairs(parsed)
    score_out_of_fold(parsed, fold_models)
    models["confidence"] = train_confidence(parsed)
    weights.save_models(models)
    print(f"Wrote {weights.WEIGHTS_PATH} ({weights.WEIGHTS_PATH.stat().st_size / 1e6:.1f} MB)")
