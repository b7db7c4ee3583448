"""Evaluation on Wikidata-style data sets, each with its own ontology of labels without example phrases."""

import json

from extract.extractors.local import extract_from_texts
from extract.extractors.protocol import TextWithDate
from extract.training.labels import read_rows
from extract.training.public_sets import RELATIONS
from extract.training.scoring import TextScore, names_overlap
from graph.model.extraction import ExtractionContext
from graph.model.ontology import Class, Ontology, Predicate
from graph.review.proposals import serialize_extracted_fact
from graph.text import make_term_key


def make_predicate(label, domain=(), range=()):
    is_date = "date" in label.split() or label in ("inception", "start time", "end time", "point in time")
    datatype = "date" if is_date else None
    return Predicate(make_term_key(label), label, "eternal", domain, () if is_date else range, datatype)


def load_tekgen_ontology(path):
    definition = json.loads(path.read_text("utf-8"))
    classes = {concept["qid"]: Class(concept["qid"], concept["label"]) for concept in definition["concepts"]}
    predicates = [
        make_predicate(
            relation["label"], *((relation[side],) if relation[side] in classes else () for side in ("domain", "range"))
        )
        for relation in definition["relations"]
    ]
    return Ontology.from_terms([*classes.values(), *predicates])


def score_triples(gold, proposals, is_exhaustive):
    """Score against gold triples of (subject names, predicate key, object names).

    Unless `is_exhaustive`, a proposal is scored only if the text has a label with its predicate.
    """

    def is_match(triple, proposal):
        subjects, predicate, targets = triple
        return (
            predicate == proposal["predicate"]
            and any(names_overlap(name, proposal["subject"]) for name in subjects)
            and any(names_overlap(name, proposal["object"]) for name in targets)
        )

    gold_predicates = {predicate for _, predicate, _ in gold}
    counted = [p for p in proposals if not p["inferred"] and (is_exhaustive or p["predicate"] in gold_predicates)]
    matched = [triple for triple in gold if any(is_match(triple, proposal) for proposal in counted)]
    judged = [(proposal, any(is_match(triple, proposal) for triple in gold)) for proposal in counted]
    return TextScore(judged, matched, [triple for triple in gold if triple not in matched])


def score_rows(rows, gold_triples, ontology, is_exhaustive):
    results = extract_from_texts((TextWithDate(row["text"]) for row in rows), ExtractionContext(ontology))
    for gold, result in zip(gold_triples, results, strict=True):
        yield score_triples(gold, [serialize_extracted_fact(fact) for fact in result.facts], is_exhaustive)


def list_gold_triples(rows):
    return [[([t["s"]], make_term_key(t["p"]), [t["o"]]) for t in row["triples"]] for row in rows]


def score_tekgen(directory, stride=1):
    """Score Text2KGBench TekGen. The labels are not exhaustive: most sentences have only one."""
    rows = read_rows(directory / "dev.jsonl")[::stride]
    for name in sorted({row["ontology"] for row in rows}):
        own_rows = [row for row in rows if row["ontology"] == name]
        ontology = load_tekgen_ontology(directory / "ontologies" / f"{name}.json")
        yield from score_rows(own_rows, list_gold_triples(own_rows), ontology, is_exhaustive=False)


def score_unseen_relations(directory, stride=1):
    """Score the FewRel relations that no training set contains. Every proposal counts, though one pair is labelled."""
    rows = [row for row in read_rows(directory / "all.jsonl.gz") if row["triples"][0]["p"] in RELATIONS["held_out"]]
    ontology = Ontology.from_terms(map(make_predicate, RELATIONS["held_out"]))
    return score_rows(rows[::stride], list_gold_triples(rows[::stride]), ontology, is_exhaustive=True)


def score_redocred(directory, stride=1):
    """Score Re-DocRED, on the facts whose two entities occur in one sentence."""
    labels = [relation["p"] for relation in json.loads((directory / "relations.json").read_text("utf-8"))]
    rows = read_rows(directory / "dev.jsonl.gz")[::stride]
    gold_triples = [
        [
            (row["entities"][t["s_entity"]]["names"], make_term_key(t["p"]), row["entities"][t["o_entity"]]["names"])
            for t in row["triples"]
            if t["same_sentence"]
        ]
        for row in rows
    ]
    return score_rows(rows, gold_triples, Ontology.from_terms(map(make_predicate, labels)), is_exhaustive=True)
