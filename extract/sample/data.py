"""Data of the sample knowledge base. The companies and people are fictional; the places are real."""

from typing import Any, NamedTuple

from extract.extractors.agent_facts import AgentFact


class SampleDocument(NamedTuple):
    document_date: str
    path: str
    title: str
    sentences: dict[str, list[AgentFact]]
    """Maps each sentence to the facts that are confirmed from it."""


def make_relation(subject: str, predicate: str, object: str, valid_from: str | None = None, **fields: Any) -> AgentFact:
    return AgentFact(subject, predicate, object=object, valid_from=valid_from, **fields)


def make_attribute(subject: str, predicate: str, value: str, valid_from: str | None = None) -> AgentFact:
    return AgentFact(subject, predicate, value=value, valid_from=valid_from)


def make_employment(employee: str, role: str, employer: str, valid_from: str) -> AgentFact:
    return make_relation(employee, "works_at", employer, valid_from, qualifiers={"role": role})


GROUP, ROBOTICS, FREIGHT, SENSORS = "Halden Group", "Halden Robotics", "Brightwater Freight", "Okapi Sensors"
PRODUCT: dict[str, Any] = {"object_type": "product"}

# fmt: off
DOCUMENTS = [
    SampleDocument("2016-02-08", "minutes/2016-founding.md", "Founding minutes", {
        "Marta Halden and Idris Bello founded Halden Group in January 2016.": [
            make_relation(founder, "founded", GROUP, "2016-01", subject_type="person")
            for founder in ("Marta Halden", "Idris Bello")],
        "Marta Halden is CEO of Halden Group from January 2016, and Idris Bello is its CTO.": [
            make_relation("Marta Halden", "ceo_of", GROUP, "2016-01"),
            make_relation("Idris Bello", "cto_of", GROUP, "2016-01")],
        "Tomas Reyk became CFO of Halden Group on 1 February 2016.": [
            make_relation("Tomas Reyk", "cfo_of", GROUP, "2016-02-01")],
        "Halden Group has been based in Ghent, Belgium, since January 2016.": [
            make_relation(GROUP, "headquartered_in", "Ghent", "2016-01"),
            make_relation("Ghent", "located_in", "Belgium", "1830", subject_type="place")],
        "Halden Group starts 2016 with 6 employees.": [make_attribute(GROUP, "headcount", "6", "2016")],
    }),
    SampleDocument("2018-06-20", "press/2018-series-a.md", "Halden Group raises its Series A", {
        "Larchmont Ventures invested 12 million euros in Halden Group in June 2018.": [
            make_relation("Larchmont Ventures", "invested_in", GROUP, "2018-06", qualifiers={"amount": "12000000 EUR"}),
            make_attribute(GROUP, "raised", "12000000 EUR", "2018-06")],
        "The round values Halden Group at 48 million euros.": [
            make_attribute(GROUP, "valuation", "48000000 EUR", "2018-06")],
        "Sunniva Achterberg joined the board of Halden Group in June 2018.": [
            make_relation("Sunniva Achterberg", "board_member_of", GROUP, "2018-06")],
        "Halden Robotics, a subsidiary of Halden Group since March 2018, makes the Heron picking arm.": [
            make_relation(ROBOTICS, "subsidiary_of", GROUP, "2018-03"),
            make_relation(ROBOTICS, "makes", "Heron", **PRODUCT)],
        "Halden Group has 54 employees as of June 2018.": [make_attribute(GROUP, "headcount", "54", "2018-06")],
    }),
    SampleDocument("2020-10-05", "press/2020-brightwater.md", "Halden Group buys Brightwater Freight", {
        "Halden Group acquired Brightwater Freight on 1 October 2020 for 31 million euros.": [
            make_relation(GROUP, "acquired", FREIGHT, "2020-10-01", qualifiers={"amount": "31000000 EUR"}),
            make_relation(FREIGHT, "subsidiary_of", GROUP, "2020-10-01")],
        "Brightwater Freight has been based in Porto since 2009, and led by its CEO, Ilse Varga, since 2014.": [
            make_relation(FREIGHT, "headquartered_in", "Porto", "2009"),
            make_relation("Ilse Varga", "ceo_of", FREIGHT, "2014")],
        "Ilse Varga reports to Marta Halden from October 2020.": [
            make_relation("Ilse Varga", "reports_to", "Marta Halden", "2020-10")],
        "Brightwater Freight has competed with Tessel Cargo since 2015.": [
            make_relation(FREIGHT, "competitor_of", "Tessel Cargo", "2015")],
        "The deal brings Halden Group to 210 employees.": [make_attribute(GROUP, "headcount", "210", "2020-10")],
    }),
    SampleDocument("2022-04-11", "minutes/2022-board.md", "Board minutes, April 2022", {
        "Noor Castellane succeeded Tomas Reyk as CFO of Halden Group in January 2022.": [
            make_relation("Noor Castellane", "cfo_of", GROUP, "2022-01")],
        "Tomas Reyk joined Larchmont Ventures as a partner in April 2022.": [
            make_employment("Tomas Reyk", "partner", "Larchmont Ventures", "2022-04")],
        "Okapi Sensors became a subsidiary of Halden Robotics in February 2022.": [
            make_relation(SENSORS, "subsidiary_of", ROBOTICS, "2022-02")],
        "Halden Group moved its headquarters to Rotterdam in March 2022.": [
            make_relation(GROUP, "headquartered_in", "Rotterdam", "2022-03")],
        "Halden Group had revenue of 38 million euros in 2021.": [
            make_attribute(GROUP, "revenue", "38000000 EUR", "2021")],
        "Halden Group has 340 employees as of March 2022.": [make_attribute(GROUP, "headcount", "340", "2022-03")],
    }),
    SampleDocument("2023-09-18", "engineering/lighthouse-decisions.md", "Project Lighthouse: decisions", {
        "Kenji Oduya has led Lighthouse, the new routing service, since May 2023.": [
            make_relation("Kenji Oduya", "leads", "Lighthouse", "2023-05", object_type="project")],
        "Kenji Oduya joined Halden Robotics as a staff engineer in 2019.": [
            make_employment("Kenji Oduya", "staff engineer", ROBOTICS, "2019")],
        "Lighthouse chose Postgres over DynamoDB for route history in August 2023.": [
            make_relation("Lighthouse", "chose", "Postgres", "2023-08", **PRODUCT,
                 qualifiers={"over": "DynamoDB", "for": "route history"})],
        "Lighthouse depends on the telemetry feed of Heron.": [make_relation("Lighthouse", "depends_on", "Heron")],
        "Lighthouse is due in June 2024, with a budget of 900,000 euros.": [
            make_attribute("Lighthouse", "deadline", "2024-06"), make_attribute("Lighthouse", "budget", "900000 EUR")],
        "Brightwater Freight Ltd has been a customer of Okapi Sensors since 2023.": [
            make_relation("Brightwater Freight Ltd", "customer_of", SENSORS, "2023")],
    }),
    SampleDocument("2024-03-25", "reports/2023-annual-report.md", "Annual report 2023", {
        "Halden Group had revenue of 52 million euros in 2022 and 71 million euros in 2023.": [
            make_attribute(GROUP, "revenue", "52000000 EUR", "2022"),
            make_attribute(GROUP, "revenue", "71000000 EUR", "2023")],
        "Halden Group ended 2023 with 520 employees, and Brightwater Freight with 190.": [
            make_attribute(GROUP, "headcount", "520", "2023-12"),
            make_attribute(FREIGHT, "headcount", "190", "2023-12")],
        "Halden Robotics has been a partner of Quillon Systems since November 2023.": [
            make_relation(ROBOTICS, "partner_of", "Quillon Systems", "2023-11")],
        "The deadline of Lighthouse has moved to November 2024.": [make_attribute("Lighthouse", "deadline", "2024-11")],
    }),
    SampleDocument("2025-05-12", "press/2025-succession.md", "A new chief executive", {
        "Ilse Varga became CEO of Halden Group in May 2025.": [make_relation("Ilse Varga", "ceo_of", GROUP, "2025-05")],
        "Marta Halden has been chair of Halden Group since May 2025.": [
            make_relation("Marta Halden", "chair_of", GROUP, "2025-05")],
        "Rui Almada took over as CEO of Brightwater Freight in May 2025.": [
            make_relation("Rui Almada", "ceo_of", FREIGHT, "2025-05")],
        "Halden Group, which had revenue of 68 million euros in 2023, now has 610 employees.": [
            make_attribute(GROUP, "revenue", "68000000 EUR", "2023"),
            make_attribute(GROUP, "headcount", "610", "2025-05")],
        "Halden Group is valued at 410 million euros.": [
            make_attribute(GROUP, "valuation", "410000000 EUR", "2025-05")],
        "Idris Bello mentors Kenji Oduya.": [make_relation("Idris Bello", "mentors", "Kenji Oduya")],
        "Quillon Systems Inc. has been a customer of Brightwater Freight since 2024.": [
            make_relation("Quillon Systems Inc.", "customer_of", FREIGHT, "2024")],
    }),
]
# fmt: on

# Unreviewed agent notes. They go through the regular extraction pipeline.
NOTES = {
    "2025-11-03": "Wren Tallis replaced Idris Bello as CTO of Halden Group in October 2025.",
    "2025-11-10": "Kenji Oduya moved from Ghent to Lisbon last month.",
    "2025-11-18": "Halden Robotics acquired Fennel Vision for $9 million in September 2025.",
    "2025-11-24": "Lighthouse depends on Kafka.",
    "2025-12-01": "Sunniva Achterberg left the board of Halden Group in November 2025.",
    "2025-12-08": "Brightwater Freight has 240 employees.",
}

RULE = {
    "name": "Large employers",
    "class": "organization",
    "conditions": [{"attribute": "headcount", "op": ">=", "value": "250"}],
    "conclusion": {"class": "large_employer"},
}
