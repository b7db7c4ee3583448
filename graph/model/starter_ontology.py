"""The initial ontology of every new knowledge base."""

from typing import Any

from graph.model.ontology import Class, Ontology, Predicate

PERSON, ORGANIZATION, PLACE = ("person",), ("organization",), ("place",)
ANY_CLASS: tuple[str, ...] = ()


def _make_relation(key: str, domain: tuple[str, ...], range: tuple[str, ...], phrases: str, **traits: Any) -> Predicate:
    label = traits.pop("label", key.replace("_", " "))
    return Predicate(key, label, domain=domain, range=range, phrases=tuple(phrases.split(", ")), **traits)


def _make_executive_relation(title: str, phrases: str) -> Predicate:
    return _make_relation(
        f"{title.lower()}_of", PERSON, ORGANIZATION, f"is {title} of, {phrases}",
        label=f"{title} of", inverse_functional=True, parents=("works_at",),
    )  # fmt: skip


def _make_attribute(key: str, domain: tuple[str, ...], datatype: str, phrases: str, **traits: Any) -> Predicate:
    return _make_relation(key, domain, ANY_CLASS, phrases, datatype=datatype, **traits)


# fmt: off
STARTER_ONTOLOGY = Ontology.from_terms([
    *(Class(key, key.capitalize())
      for key in ("person", "organization", "place", "product", "project", "event", "topic", "decision")),
    Class("team", "Team", ("organization",)),
    Class("software", "Software", ("product",)),
    Class("incident", "Incident", ("event",)),

    _make_relation("works_at", PERSON, ORGANIZATION,
              "works at, works for, is employed by, joined, is employed at, is at, is with, rejoined, "
              "was hired by, was hired at, was recruited by, was poached by, was brought on by, started at, "
              "began at, moved to, returned to, went to, left for, interned at, teaches at, serves at, "
              "took a job at, took a job with, got a job at, accepted an offer from, spent years at, "
              "is on the staff of, is on the faculty of, joined the faculty of, had first day at, has employer",
              qualifiers={"role": "text"}),
    _make_relation("member_of", PERSON, ORGANIZATION,
              "is a member of, belongs to, is on, is part of, sits on, serves on, was elected to, "
              "was admitted to, is a fellow of, has membership in, plays for"),
    _make_relation("board_member_of", PERSON, ORGANIZATION,
              "is a board member of, sits on the board of, serves on the board of, is on the board of, "
              "joined the board of, was appointed to the board of, was elected to the board of, "
              "was named to the board of, was added to the board of, has a board seat at, "
              "has a seat on the board of, took a seat on the board of, is a board director of, "
              "is a non-executive director of, is an independent director of, is a trustee of"),
    _make_relation("affiliated_with", PERSON, ORGANIZATION,
              "is affiliated with, is aligned with, is a politician of, is a councillor for, is an MP for, "
              "is a senator for, is a supporter of, is registered with"),
    _make_relation("studied_at", PERSON, ORGANIZATION,
              "studied at, graduated from, attended, was educated at, trained at, enrolled at, enrolled in, "
              "read at, majored at, is a student at, is a graduate of, is a grad of, is an alumnus of, "
              "is an alumna of, is an alum of, has a degree from, has a PhD from, has an MBA from, "
              "has a doctorate from, has a master from, has a bachelor from, has a diploma from, "
              "has an MSc from, has a BSc from, has a BA from, has alma mater"),
    _make_executive_relation("CEO", "is chief executive of, is chief executive officer of, is chief exec of"),
    _make_executive_relation("CFO", "is chief financial officer of, is finance chief of, is chief finance officer of"),
    _make_executive_relation("CTO",
        "is chief technology officer of, is chief technical officer of, is technology chief of"),
    _make_executive_relation("COO",
        "is chief operating officer of, is chief operations officer of, is operations chief of"),
    _make_relation("chair_of", PERSON, ORGANIZATION,
              "is chair of, chairs, is chairman of, is chairwoman of, is chairperson of, chairs the board of",
              inverse_functional=True),
    _make_relation("founded", PERSON + ORGANIZATION, ORGANIZATION,
              "founded, is founder of, established, started, set up, launched, formed, created, incorporated",
              temporal="event"),

    _make_relation("reports_to", PERSON, PERSON,
              "reports to, is managed by, reports into, answers to, works under, works for, is supervised by, "
              "is line-managed by, has manager, has boss, has supervisor, is a report of",
              functional=True),
    _make_relation("spouse_of", PERSON, PERSON,
              "is married to, is spouse of, married, wed, is wife of, is husband of, tied the knot with",
              symmetric=True),
    _make_relation("child_of", PERSON, PERSON,
              "is child of, is son of, is daughter of, has father, has mother, has parent, has dad, has mum, "
              "has mom, was born to, is kid of", temporal="eternal"),

    _make_relation("lives_in", PERSON, PLACE,
              "lives in, resides in, moved to, is based in, relocated to, settled in, emigrated to, "
              "immigrated to, is based out of, works from, works out of, is located in, is a resident of, grew up in, "
              "has home in", functional=True),
    _make_relation("citizen_of", PERSON, PLACE,
              "is a citizen of, is a national of, has citizenship of, has nationality of, has a passport of"),
    _make_relation("born_in", PERSON, PLACE, "was born in, was born at, is a native of, has birthplace",
              temporal="eternal"),
    _make_relation("died_in", PERSON, PLACE, "died in, died at, passed away in, was killed in", temporal="eternal"),

    _make_relation("leads", PERSON, ("project", "organization"),
              "leads, heads, runs, is in charge of, heads up, manages, oversees, directs, spearheads, drives, "
              "took over, is lead of, is leader of, is head of, is project manager of, "
              "took the lead on, took charge of, was put in charge of"),
    _make_relation("works_on", PERSON, ("project", "organization"),
              "works on, contributes to, is assigned to, is staffed on, is on, joined, moved to, moved onto, "
              "switched to, "
              "rolled onto, was put on, was added to, was reassigned to, helps with, helps on, "
              "is involved in, is a contributor to"),
    _make_relation("responsible_for", PERSON + ORGANIZATION, ANY_CLASS,
              "is responsible for, is the owner of, is on the hook for, owns, looks after, took ownership of, "
              "is accountable for", inverse_functional=True),
    _make_relation("maintains", PERSON + ORGANIZATION, ("product", "project"),
              "maintains, is a maintainer of, co-maintains"),

    _make_relation("subsidiary_of", ORGANIZATION, ORGANIZATION,
              "is a subsidiary of, is a division of, is a unit of, is an arm of, is a branch of, has parent",
              transitive=True),
    _make_relation("owns", ORGANIZATION, ORGANIZATION, "owns, is owner of, controls, has a majority stake in"),
    _make_relation("partner_of", ORGANIZATION, ORGANIZATION,
              "is a partner of, partners with, teamed up with, is in partnership with, allied with, "
              "joined forces with, collaborates with, has a partnership agreement with", symmetric=True),
    _make_relation("customer_of", ORGANIZATION, ORGANIZATION,
              "is a customer of, is a client of, buys from, purchases from, sources from, orders from, "
              "subscribes to, signed with, signed up with, is supplied by, has supplier, has vendor"),
    _make_relation("competitor_of", ORGANIZATION, ORGANIZATION,
              "is a competitor of, competes with, competes against, is a rival of, rivals, is up against, "
              "goes up against, is in competition with", symmetric=True),
    _make_relation("acquired", ORGANIZATION, ORGANIZATION,
              "acquired, bought, took over, purchased, bought out, snapped up, absorbed, scooped up",
              temporal="event", qualifiers={"amount": "number"}),
    _make_relation("invested_in", ORGANIZATION, ORGANIZATION,
              "invested in, backed, is an investor in, is a backer of, funded, financed, put into, "
              "invested into, joined the round of, participated in the round of",
              temporal="event", qualifiers={"amount": "number"}),
    _make_relation("headquartered_in", ORGANIZATION, PLACE,
              "is headquartered in, is based in, has headquarters in, has HQ in, has head office in, "
              "has main office in, is based out of, operates out of, operates from, relocated to, moved to",
              functional=True),

    _make_relation("located_in", ANY_CLASS, PLACE, "is located in, is situated in, lies in, sits in, is in",
              transitive=True),
    _make_relation("part_of", ANY_CLASS, ANY_CLASS,
              "is part of, is a component of, is a module of, belongs to, falls under, sits under, "
              "is a workstream of, is a subproject of, is a subsystem of, is a feature of, was folded into",
              transitive=True),
    _make_relation("makes", ANY_CLASS, ANY_CLASS,
              "makes, manufactures, produces, develops, builds, is the maker of, is the manufacturer of, "
              "is the developer of, is the creator of, is the producer of, is the company behind, has product"),
    _make_relation("uses", ANY_CLASS, ANY_CLASS,
              "uses, adopted, switched to, migrated to, moved to, upgraded to, was migrated to, "
              "was moved to, was moved onto, was ported to, was switched to, is built on, is built with, is built in, "
              "is written in, was rewritten in, is powered by, is deployed with, is backed by, rolled out, "
              "is on, stores in, utilizes, leverages, is a user of, has stack"),
    _make_relation("runs_on", ANY_CLASS, ANY_CLASS,
              "runs on, is hosted on, is deployed on, is deployed to, is served from"),
    _make_relation("depends_on", ANY_CLASS, ANY_CLASS,
              "depends on, relies on, requires, needs, depends upon, relies upon, is dependent on, "
              "is reliant on, has dependency, imports, pulls in, is blocked by, is blocked on"),
    _make_relation("prefers", ANY_CLASS, ANY_CLASS,
        "prefers, favors, favours, likes, has favorite, has favourite, has preference",
              qualifiers={"over": "text", "for": "text"}),
    _make_relation("chose", ANY_CLASS, ANY_CLASS,
              "chose, picked, decided on, went with, selected, opted for, settled on, went for, landed on, "
              "agreed on, standardized on, standardised on, stuck with, decided to use, decided to adopt, "
              "decided to go with, decided to switch to, decided to move to, decided to migrate to, "
              "decided to keep, decided to stick with, decided to stay with, decided to standardize on, "
              "agreed to use, agreed to adopt, agreed to go with, opted to use, chose to use, voted for, "
              "decided in favor of, decided in favour of",
              temporal="event", qualifiers={"over": "text", "for": "text", "because": "text"}),
    _make_relation("rejected", ANY_CLASS, ANY_CLASS,
              "rejected, decided against, ruled out, turned down, voted against, vetoed",
              temporal="event", qualifiers={"for": "text", "because": "text"}),
    _make_relation("supersedes", ANY_CLASS, ANY_CLASS, "supersedes, obsoletes, is the successor to", temporal="event"),
    _make_relation("renamed_to", ANY_CLASS, ANY_CLASS,
              "was renamed to, changed its name to, was rebranded as", temporal="event"),
    _make_relation("caused_by", ("incident",), ANY_CLASS, "was caused by, has root cause, was triggered by, was due to",
              temporal="event"),
    _make_relation("affected", ("incident",), ANY_CLASS, "affected, impacted, took down, disrupted", temporal="event"),

    _make_attribute("headcount", ANY_CLASS, "number",
               "has a headcount of, employs, has employees, has staff, has people, has person, has workers, "
               "has FTEs, has a workforce of, has a team of, has a head count of", functional=True),
    _make_attribute("valuation", ANY_CLASS, "number", "has a valuation of, is valued at, is worth, has a market cap of",
               functional=True),
    _make_attribute("salary", PERSON, "number",
               "has a salary of, earns, makes, is paid, is on, has pay of, has compensation of, has a base of",
               functional=True),
    _make_attribute("budget", ANY_CLASS, "number", "has a budget of, is budgeted at, was allocated", functional=True),
    _make_attribute("deadline", ANY_CLASS, "date", "has a deadline of, is due on, has a due date of", functional=True),
    _make_attribute("status", ANY_CLASS, "text", "has a status of", functional=True),
    _make_attribute("version", ANY_CLASS, "text",
              "has a version of, is at version, was upgraded to version", functional=True),
    _make_attribute("license", ANY_CLASS, "text",
              "has a license of, is licensed under, has a licence of", functional=True),
    _make_attribute("release_date", ANY_CLASS, "date",
              "was released on, has a release date of, came out on", temporal="eternal"),
    _make_attribute("birth_date", PERSON, "date", "was born on, has a date of birth of, has birthday, has DOB",
               temporal="eternal"),
    _make_attribute("death_date", PERSON, "date", "died on, passed away on, was killed on", temporal="eternal"),
    _make_attribute("founding_date", ANY_CLASS, "date",
               "was founded in, was established in, was incorporated in, was formed in, was set up in, "
               "dates back to, is around since, has a founding date of", temporal="eternal"),
    _make_attribute("raised", ANY_CLASS, "number",
        "raised, has a round of, has funding of, has a Series of, has a seed of",
               temporal="event"),
    _make_attribute("revenue", ANY_CLASS, "number",
               "had revenue of, had sales of, had turnover of, had ARR of, turned over, grossed, brought in",
               temporal="event", functional=True),
])
# fmt: on
