"""Result types shared by several services."""

from dataclasses import dataclass
from datetime import datetime

from graph.model.ontology import Ontology
from graph.query.write_effects import WriteEffects


@dataclass(frozen=True)
class WriteResult:
    transaction_time: datetime
    """Identifies the transaction, for example to `facts.undo_transaction`."""


@dataclass(frozen=True)
class EffectsResult(WriteResult):
    """The result of a use case that accepts `preview`."""

    ontology: Ontology
    """The ontology at the end of the transaction."""
    effects: WriteEffects | None
    """The effects that a commit would have; None unless `preview` was set."""
