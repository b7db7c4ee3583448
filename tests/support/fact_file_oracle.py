"""A plain Python oracle for a fact file, against which the read tools are checked.

It supports multi-valued states and eternal facts, with dates of any precision, if no two rows of a triple overlap.
"""

import csv
import gzip
import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

ETERNAL_PREDICATES = {"born_in", "died_in", "child_of"}
TOOLS = ("entity_facts", "neighbors", "timeline", "paths_between", "find_entities", "changes")
_DATE_LENGTHS = {"year": 4, "month": 7, "day": 10, None: 0}
_MAX_CHANGES = 200


class Row(NamedTuple):
    subject: str
    predicate: str
    object: str
    valid_from: str
    valid_to: str

    @property
    def date_range(self):
        if self.predicate in ETERNAL_PREDICATES:
            return _make_date_range("", "")
        return _make_date_range(self.valid_from, self.valid_to)


class FactFileOracle:
    def __init__(self, path, seed=0):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
            self.rows = [
                Row(**row | {"predicate": _make_predicate_key(row["predicate"])}) for row in csv.DictReader(file)
            ]
        self.rows_by_entity = defaultdict(list)
        for row in self.rows:
            for name in {row.subject, row.object}:
                self.rows_by_entity[name].append(row)
        self.rng = random.Random(seed)

    def find_mismatches(self, client, count):
        """Make `count` calls, cycling through the tools, and return those whose result differs from the oracle's."""
        mismatches = []
        for number in range(count):
            tool, row = TOOLS[number % len(TOOLS)], self.rng.choice(self.rows)
            # Half of the calls use an entity of a random row, which favors high-degree entities, and half use any
            # entity.
            name = self.rng.choice([row.subject, row.object] if self.rng.random() < 0.5 else list(self.rows_by_entity))
            arguments, parse_pages, expected = getattr(self, f"build_{tool}_case")(name)
            if parse_pages(client.get_pages(tool, **arguments)) != expected:
                mismatches.append((tool, arguments))
        return mismatches

    def build_entity_facts_case(self, name):
        at = self._pick_date(name)
        expected = Counter(self._get_rows_during(name, at, at))
        return (
            {"entity_id": name, "at": at, "limit": 300},
            lambda pages: Counter(_parse_fact_pages(name, pages)),
            expected,
        )

    def build_neighbors_case(self, name):
        def parse_pages(pages):
            groups = (group for page in pages for group in page["groups"])
            return Counter(
                _make_row(name, group, neighbor["name"], neighbor)
                for group in groups
                for neighbor in group["neighbors"]
            )

        at = self._pick_date(name)
        return {"entity": name, "at": at, "limit": 300}, parse_pages, Counter(self._get_rows_during(name, at, at))

    def build_timeline_case(self, name):
        def parse_pages(pages):
            rows = _parse_fact_pages(name, pages)
            starts = [row.date_range[0] for row in rows if row.valid_from and row.predicate not in ETERNAL_PREDICATES]
            return Counter(rows), starts == sorted(starts)

        since, until = sorted((self._pick_date(name), self._pick_date(name)))
        timeline_rows = [
            row
            for row in self._get_rows_during(name, since, until)
            if row.valid_from or row.date_range != _make_date_range("", "")
        ]
        return (
            {"entity": name, "since": since, "until": until, "limit": 300},
            parse_pages,
            (Counter(timeline_rows), True),
        )

    def build_paths_between_case(self, name):
        """Build a query of at most two hops at one date, so that all paths can be enumerated."""

        def parse_pages(pages):
            paths = (path["facts"] for page in pages for path in page["paths"])
            return Counter(tuple(map(_parse_fact, path)) for path in paths)

        links = [row for row in self.rows_by_entity[name] if row.subject != row.object]
        if not links:
            return self.build_paths_between_case(self.rng.choice(self.rows).subject)
        first = self.rng.choice(links)
        middle = _get_other_entity(first, name)
        target = self.rng.choice(
            [end for row in self.rows_by_entity[middle] if (end := _get_other_entity(row, middle)) != name] or [middle]
        )
        at = first.valid_from or first.valid_to or "2000"
        paths = []
        for first_hop in self._get_rows_during(name, at, at):
            if (middle := _get_other_entity(first_hop, name)) == target:
                paths.append((first_hop,))
            elif middle != name:
                second_hops = (
                    row for row in self._get_rows_during(middle, at, at) if _get_other_entity(row, middle) == target
                )
                paths += [
                    (first_hop, second_hop)
                    for second_hop in second_hops
                    if _ranges_overlap(first_hop.date_range, second_hop.date_range, _make_date_range(at, at))
                ]
        return {"from": name, "to": target, "at": at, "max_hops": 2}, parse_pages, Counter(paths)

    def build_find_entities_case(self, name):
        def parse_pages(pages):
            return [entity["fact_count"] for entity in pages[0]["entities"] if entity["name"] == name]

        return {"name": name.lower()}, parse_pages, [len(self.rows_by_entity[name])]

    def build_changes_case(self, name):
        def parse_pages(pages):
            return Counter((event["kind"], _parse_fact(event)) for page in pages for event in page["changes"])

        if len(self.rows_by_entity[name]) > _MAX_CHANGES:
            return self.build_changes_case(self.rng.choice(list(self.rows_by_entity)))
        return (
            {"since": "2000", "entity_id": name},
            parse_pages,
            Counter(("asserted", row) for row in self.rows_by_entity[name]),
        )

    def _pick_date(self, name):
        """Return a year, month or day at or near a boundary of one of the entity's rows, or sometimes ''."""
        row = self.rng.choice(self.rows_by_entity[name])
        date = self.rng.choice([row.valid_from, row.valid_to]) or "2000"
        date += self.rng.choice(["0000-01-01", "0000-06-15", "0000-12-28"])[len(date) :]
        year = int(date[:4]) + self.rng.choice([0, 0, 0, 0, 0, -1, 1])
        return f"{year:04}{date[4:]}".replace("02-29", "02-28")[: self.rng.choice([0, 4, 7, 10, 10])]

    def _get_rows_during(self, name, since, until):
        return [
            row for row in self.rows_by_entity[name] if _ranges_overlap(row.date_range, _make_date_range(since, until))
        ]


def _make_predicate_key(predicate):
    return "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", predicate).lower()))


def _make_date_range(first, last):
    """Return an inclusive range as two sortable strings."""
    return first + "0000-01-01"[len(first) :], last + "9999-12-31"[len(last) :]


def _ranges_overlap(*ranges):
    return max(first for first, _ in ranges) <= min(last for _, last in ranges)


def _get_other_entity(row, name):
    return row.object if row.subject == name else row.subject


def _get_valid_time(fact):
    return ((fact[end] or "")[: _DATE_LENGTHS[fact[f"{end}_precision"]]] for end in ("valid_from", "valid_to"))


def _make_row(name, link, other_name, times):
    subject, object = (name, other_name) if link["direction"] == "out" else (other_name, name)
    return Row(subject, link["predicate_key"], object, *_get_valid_time(times))


def _parse_fact_pages(name, pages):
    return [_make_row(name, fact, fact["other_name"], fact) for page in pages for fact in page["facts"]]


def _parse_fact(fact):
    return Row(fact["subject_name"], fact["predicate_key"], fact["object_name"], *_get_valid_time(fact))
