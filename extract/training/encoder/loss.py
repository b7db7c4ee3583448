"""The training objective: mentions, their classes, and the facts between pairs of them."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from extract.language.model import features
from extract.training.encoder.batches import Batch
from extract.training.encoder.examples import NO_CLASS
from extract.training.encoder.network import MASKED, Network

FALSE_MENTION_COUNT = 12
"""How many of the likeliest unlabelled spans are paired too, as they are at inference."""
MENTION_WEIGHT = 2.0
FACT_WEIGHT = 1.5
LOSS_SCALE = 100.0


def compute_loss(network: Network, batch: Batch) -> Tensor:
    """Return the losses of mentions, classes, facts and endings."""
    encoder, columns, gold_spans = network.encoder, batch["columns"], batch["spans"]
    hidden = encoder(columns, batch["mask"])
    predicates = encoder.embed_predicates(batch["predicate_columns"], batch["predicate_mask"])

    length = columns.shape[1]
    span_logits = encoder.score_spans(hidden, columns).flatten(1)
    is_gold = torch.zeros_like(span_logits).scatter_(1, gold_spans[..., 0] * length + gold_spans[..., 1], 1.0)
    weights = torch.where(is_gold > 0, MENTION_WEIGHT, batch["non_mention_weights"][:, None]) * (span_logits > MASKED)
    mention_loss = binary_cross_entropy_with_logits(span_logits, is_gold, weights, reduction="sum")

    false_logits, false_indexes = (span_logits.detach() + MASKED * is_gold).topk(FALSE_MENTION_COUNT)
    spans = torch.cat([gold_spans, torch.stack([false_indexes // length, false_indexes % length], -1)], 1)
    span_mask = torch.cat([gold_spans[..., 0] > 0, false_logits > features.MIN_MENTION_LOGIT - 1], 1)
    class_logits, stated, ended = network.pair_head(hidden, columns, spans, span_mask, predicates)
    classes = batch["classes"].masked_fill(gold_spans[..., 0] == 0, NO_CLASS)
    class_logits = class_logits[:, : classes.shape[1]].float().flatten(0, 1)
    class_loss = cross_entropy(class_logits, classes.flatten(), ignore_index=NO_CLASS, reduction="sum")

    cells = tuple(batch["cell_indexes"].T)
    is_stated, cell_weights, is_ended = batch["cell_values"].T
    is_readable = _get_readable_pairs(columns, spans) & span_mask[:, :, None] & span_mask[:, None, :]
    weights = batch["default_weights"][:, None, None, :].expand_as(stated).clone()
    weights[cells] = cell_weights * (1 + (FACT_WEIGHT - 1) * is_stated)
    targets = torch.zeros_like(stated).index_put_(cells, is_stated)
    fact_loss = binary_cross_entropy_with_logits(stated, targets, weights * is_readable[..., None], reduction="sum")
    weights = cell_weights * (is_ended >= 0) * is_readable[cells[:3]]
    ending_loss = binary_cross_entropy_with_logits(ended[cells], is_ended.clamp(min=0), weights, reduction="sum")
    return torch.stack([0.3 * mention_loss, 0.15 * class_loss, fact_loss, 0.7 * ending_loss]) / LOSS_SCALE


def _get_readable_pairs(columns: Tensor, spans: Tensor) -> Tensor:
    """Compute `decoding.get_readable_pairs` for a batch, on its device."""
    is_context = columns[..., features.ROLE].gather(1, spans[..., 0]) % 2 == 0
    precedes = spans[:, :, None, 1] < spans[:, None, :, 0]
    return (precedes | precedes.transpose(1, 2)) & ~(is_context[:, :, None] & is_context[:, None, :])
