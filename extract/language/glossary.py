"""Add phrases to predicates that have only a label, such as those of an imported ontology.

`birthPlace` and "place of birth" are equivalent to the starter ontology's `born_in`, so they get its phrases.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from extract.language import lexicon
from graph.model.ontology import Ontology, Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.text import make_term_key


@dataclass(frozen=True)
class AugmentedOntology:
    ontology: Ontology
    """The knowledge base's ontology, with the added phrases."""
    keys_by_starter_key: Mapping[str, str]
    """Maps each starter predicate that has an equivalent in this ontology to that equivalent's key."""
    reversed_keys: frozenset[str]
    """Predicates whose subject and object are swapped relative to the starter's: "founded by" for `founded`."""


def normalize_label(label: str) -> str:
    return make_term_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)).replace("_", " ")


@lru_cache(maxsize=32)
def augment_ontology(ontology: Ontology) -> AugmentedOntology:
    keys_by_starter_key = {key: key for key in STARTER_ONTOLOGY.predicates if key in ontology.predicates}
    augmented_predicates: dict[str, Predicate] = {}
    reversed_keys = set()
    for term, label in _iter_predicates_without_phrases(ontology):
        starter_key = lexicon.get_inverted_table("same_as").get(label, "")
        starter_predicate = STARTER_ONTOLOGY.predicates.get(starter_key.lstrip("~"))
        if (
            starter_predicate
            and starter_predicate.datatype == term.datatype
            and keys_by_starter_key.setdefault(starter_predicate.key, term.key) == term.key
        ):
            augmented_predicates[term.key] = replace(
                starter_predicate, key=term.key, temporal=term.temporal, qualifiers=term.qualifiers, parents=()
            )
            reversed_keys |= {term.key} if starter_key[0] == "~" else set()
        elif phrases := lexicon.get_table("glosses").get(label):
            augmented_predicates[term.key] = replace(term, phrases=tuple(phrases))
    augmented = (
        Ontology(ontology.classes, {**ontology.predicates, **augmented_predicates})
        if augmented_predicates
        else ontology
    )
    return AugmentedOntology(augmented, keys_by_starter_key, frozenset(reversed_keys))


def _iter_predicates_without_phrases(ontology: Ontology) -> Iterator[tuple[Predicate, str]]:
    """Yield the accepted predicates that have no phrases, those with the starter's argument order first."""
    terms = [
        (term, normalize_label(term.label))
        for term in ontology.predicates.values()
        if term.accepted and not term.phrases
    ]
    return iter(sorted(terms, key=lambda pair: lexicon.get_inverted_table("same_as").get(pair[1], "").startswith("~")))
