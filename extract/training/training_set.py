"""Assemble the encoder's training set from every source."""

import re
from pathlib import Path

from extract.training import public_sets
from extract.training.alignment import build_examples
from extract.training.encoder.examples import TrainingSet
from extract.training.labels import read_documents, read_training_notes
from extract.training.templates import build_template_examples
from graph.model.starter_ontology import STARTER_ONTOLOGY


def build_training_set(data_directory: Path) -> TrainingSet:
    notes = read_training_notes()
    own_texts = {"documents": list(read_documents(data_directory)), "notes": notes}
    examples = [
        example
        for source, texts in own_texts.items()
        for text in texts
        for example in build_examples(text, source, ["starter", "templates"] if source == "notes" else ["starter"])
    ]
    names = {
        (label.subject, label.subject_class)
        for note in notes
        for label in note.labels
        if label.subject_class and re.fullmatch(r"\w[\w -]{3,30}", label.subject)
    }
    examples += build_template_examples(sorted(names))
    examples += public_sets.read_knowledgenet(data_directory)
    examples += public_sets.read_redocred(data_directory)
    examples += public_sets.read_tekgen(data_directory)
    for source in ("core", "fewrel"):
        examples += public_sets.read_single_pairs(data_directory, source)

    wordings = {key: [predicate.label, *predicate.phrases] for key, predicate in STARTER_ONTOLOGY.predicates.items()}
    groups: dict[str, set[str]] = {"starter": set(STARTER_ONTOLOGY.predicates)}
    for example in examples:
        for key in {fact.predicate for fact in example.facts} - STARTER_ONTOLOGY.predicates.keys():
            wordings[key] = [key.partition(":")[2]]
            groups.setdefault(example.source, set()).add(key)
    return TrainingSet(examples, wordings, {name: sorted(keys) for name, keys in groups.items()})
