"""A test client that writes to a knowledge base and reads it back by entity name."""

from dataclasses import dataclass

from graph.auth import tokens
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.documents import versions
from graph.ledger import decisions, observations
from graph.ledger.observations import Observation, Source
from graph.model.facts import Triple
from graph.model.literals import parse_value
from graph.model.time_values import parse_end_time, parse_optional_time
from graph.query import entity_lookup
from graph.query.entity_facts import get_entity_facts
from graph.query.snapshot import open_snapshot
from graph.review.entity_linking import link_entity
from graph.review.proposals import EntityReference
from graph.services.transactions import write_transaction

PASSWORD = "correct horse battery"


@dataclass
class LedgerClient:
    conn: Connection
    auth: AuthContext

    def write_transaction(self, action="test", **options):
        return write_transaction(self.conn, self.auth, action, **options)

    def open_snapshot(self, **time_filters):
        return open_snapshot(self.conn, self.auth, **time_filters)

    @property
    def last_transaction_time(self):
        return self.open_snapshot().as_of

    def make_observation(
        self,
        tx,
        subject,
        predicate,
        object,
        valid_from=None,
        valid_to=None,
        *,
        evidence_date=None,
        source=None,
        **qualifiers,
    ):
        term = tx.ontology.predicates[predicate]
        subject = link_entity(tx, EntityReference(subject), term.domain).id
        object = (
            parse_value(str(object), term.datatype)
            if term.datatype
            else link_entity(tx, EntityReference(object), term.range).id
        )
        return Observation(
            Triple(subject, predicate, object),
            {key: parse_value(str(value), term.qualifiers.get(key, "text")) for key, value in qualifiers.items()},
            parse_optional_time(valid_from), parse_end_time(valid_to), parse_optional_time(evidence_date),
            source=source or Source(),
        )  # fmt: skip

    def assert_fact(self, *statement, **options):
        """Assert (subject, predicate, object, valid_from, valid_to), and return the transaction time."""
        with self.write_transaction("fact.assert") as tx:
            decisions.assert_fact(tx, self.make_observation(tx, *statement, **options))
        return tx.transaction_time

    def import_rows(self, *rows, evidence_date=None, path="facts.csv"):
        """Add a fact file that contains `rows`, and return its document id."""
        with self.write_transaction("import") as tx:
            document = versions.add_document(tx, "import", path, "", document_date=parse_optional_time(evidence_date))
            new_observations = [
                self.make_observation(tx, *row, evidence_date=evidence_date, source=Source(document.id, 1, line=line))
                for line, row in enumerate(rows, 2)
            ]
            observations.record_observations(tx, new_observations)
            decisions.reconcile_and_retire(tx, [observation.triple for observation in new_observations])
        return document.id

    def get_entity(self, name, **time_filters):
        return entity_lookup.resolve_entity(self.open_snapshot(**time_filters), name)

    def list_facts(self, name, *, predicate=None, **time_filters):
        snapshot = self.open_snapshot(**time_filters)
        return get_entity_facts(
            snapshot, entity_lookup.resolve_entity(snapshot, name), predicate=predicate, limit=1_000
        ).facts

    def describe_facts(self, name, **filters):
        """Return an entity's facts as sorted sentences."""
        return sorted(map(str, self.list_facts(name, **filters)))

    def issue_token(self, name="Test agent", scope="write", **options):
        return tokens.issue_token(self.conn, self.auth.user, name, scope=scope, **options)[1]

    def create_token_auth(self, name="Test agent", scope="write"):
        """Issue a token and return its auth context in this knowledge base."""
        return tokens.authenticate_token(
            self.conn, self.issue_token(name, scope), str(self.auth.knowledge_base.id), "test"
        ).auth
