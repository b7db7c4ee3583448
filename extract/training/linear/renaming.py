"""Data augmentation: substitute the names in a labelled note, so that the models do not memorize them.

People and places are from YAGO11k. Companies and products are generated from the word lists in `names.toml`.
"""

import csv
import random
import re
import tomllib
from pathlib import Path

from extract.language import lexicon
from graph.model.starter_ontology import STARTER_ONTOLOGY

YAGO_ARGUMENT_KINDS = {
    "wasBornIn": ("person", "place"),
    "diedIn": ("person", "place"),
    "isMarriedTo": ("person", "person"),
    "graduatedFrom": ("person", None),
    "playsFor": ("person", None),
}
THING_OBJECT_PREDICATES = {"uses", "depends_on", "chose", "prefers", "makes", "part_of"}
COMPANY_SUBJECT_PREDICATES = {"makes", "headcount", "raised", "revenue", "valuation", "founding_date"}
PRESERVED_NAMES = re.compile(
    r"Project|Program|University|College|School|Institute|Party|Guild|Association|Society|Club|Union"
)


def infer_name_kinds(row):
    """Return the kind of each name in a note, as implied by its labels."""
    kinds_by_name = {}
    for fact in row["expected"]:
        key, predicate = fact["predicate"], STARTER_ONTOLOGY.predicates[fact["predicate"]]
        subject, target = (side[0] if len(side) == 1 else None for side in (predicate.domain, predicate.range))
        subject = subject or (
            "thing" if key in ("depends_on", "part_of") else "organization" if key in COMPANY_SUBJECT_PREDICATES else ""
        )
        target = target or ("thing" if key in THING_OBJECT_PREDICATES or key == "works_on" else "")
        if key == "prefers" and fact["subject"].istitle() and fact["subject"] not in ("I", "User"):
            subject = "person"
        kinds_by_name = {
            name: kind for name, kind in ((fact["subject"], subject), (fact["object"], target)) if kind
        } | kinds_by_name
    return kinds_by_name


class NameGenerator:
    def __init__(self, data_directory):
        self.rng = random.Random(0)
        lists = tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))
        self.lists = {key: [item.replace("_", " ") for item in items.split()] for key, items in lists.items()}
        self.lists["trades"] = [trade.title() for trade in sorted(lexicon.get_words("trades"))]
        kinds_by_name = {}
        with (data_directory / "yago11k" / "facts.csv").open(encoding="utf-8", newline="") as lines:
            for fact in csv.DictReader(lines):
                for side, kind in zip(
                    ("subject", "object"), YAGO_ARGUMENT_KINDS.get(fact["predicate"], ()), strict=False
                ):
                    kinds_by_name[re.split(r",| \(", fact[side])[0]] = kind
        person_names = [
            name.split() for name, kind in sorted(kinds_by_name.items()) if kind == "person" and name.count(" ") == 1
        ]
        self.lists["given"] = (
            sorted({given_name for given_name, _ in person_names if given_name.isalpha()}) + self.lists["given"] * 4
        )
        self.lists["family"] = sorted({surname for _, surname in person_names if surname.isalpha()})
        self.lists["place"] = [
            name for name, kind in sorted(kinds_by_name.items()) if kind == "place" and name.count(" ") < 2
        ]

    def substitute_names(self, row):
        replacements = {
            name: self.generate_name(name, kind)
            for name, kind in infer_name_kinds(row).items()
            if name[0].isupper() and name != "I" and not PRESERVED_NAMES.search(name) and name in row["text"]
        }
        if not replacements or any(self.is_shortened(name, row["text"]) for name in replacements):
            return row
        name_pattern = re.compile(
            "|".join(rf"\b{re.escape(name)}\b" for name in sorted(replacements, key=len, reverse=True))
        )

        def rename_facts(facts):
            return [
                fact | {end: replacements.get(fact[end], fact[end]) for end in ("subject", "object")} for fact in facts
            ]

        text = name_pattern.sub(lambda match: replacements[match[0]], row["text"])
        return row | {
            "text": text,
            "expected": rename_facts(row["expected"]),
            "optional": rename_facts(row["optional"]),
        }

    @staticmethod
    def is_shortened(name, text):
        return any(text.count(part) > text.count(name) for part in name.split())

    def generate_name(self, name, kind):
        if kind == "person":
            given_name, surname = (self.generate_name_part(list_name) for list_name in ("given", "family"))
            return f"{given_name} {surname}" if " " in name and self.rng.random() < 0.85 else given_name
        if kind == "place":
            return self.pick_word("place")
        invented_name = self.pick_word("stems") + self.pick_word("endings")
        if kind == "thing":
            return self.rng.choice([invented_name, self.pick_word("tools"), self.pick_word("tools")])
        first = self.rng.choice([invented_name, invented_name, self.pick_word("stems"), self.pick_word("family")])
        last = self.pick_word(
            "trades" if self.rng.random() < 0.88 else "family"
        )  # only the context distinguishes these from person names
        return invented_name if self.rng.random() < 0.3 else f"{first} {last}"

    def generate_name_part(self, list_name):
        """Pick a name, sometimes splicing two: most real names have no word vector."""
        first, second = self.pick_word(list_name), self.pick_word(list_name)
        return first[: len(first) // 2 + 1] + second[len(second) // 2 :] if self.rng.random() < 0.3 else first

    def pick_word(self, list_name):
        return self.rng.choice(self.lists[list_name])
