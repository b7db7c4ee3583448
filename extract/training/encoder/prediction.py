"""Predictions of a torch network for held-out examples, in the form that inference gives."""

from collections import defaultdict
from itertools import batched

import torch
from tokenizers import Tokenizer

from extract.language.model import decoding, features
from extract.language.model.decoding import WindowPrediction
from extract.training.encoder.batches import pad_arrays
from extract.training.encoder.examples import Example
from extract.training.encoder.network import Network

BATCH_SIZE = 32


@torch.no_grad()
def predict_examples(
    network: Network, tokenizer: Tokenizer, examples: list[Example], wordings: dict[str, list[str]]
) -> dict[str, list[WindowPrediction]]:
    """Return the predictions for the predicates in `wordings`, by text id."""
    encoder, device = network.eval().encoder, next(network.parameters()).device
    descriptions = [features.describe_predicate(label, phrases) for label, *phrases in wordings.values()]
    padded = pad_arrays([features.encode_predicate(tokenizer, description) for description in descriptions])
    columns, mask = (tensor.to(device) for tensor in padded)
    predicates = encoder.embed_predicates(columns, mask)
    predictions = defaultdict(list)
    for batch in batched(examples, BATCH_SIZE):  # noqa: B911 (`strict` needs Python 3.13)
        encoded = [features.encode_window(tokenizer, example.window) for example in batch]
        columns, mask = (tensor.to(device) for tensor in pad_arrays([window.columns for window in encoded]))
        hidden = encoder(columns, mask)
        span_logits = encoder.score_spans(hidden, columns).cpu().numpy()
        spans = [decoding.select_spans(logits) for logits in span_logits]
        outputs = network.pair_head(hidden, columns, *(tensor.to(device) for tensor in pad_arrays(spans)), predicates)
        classes, stated, ended = (output.cpu().numpy() for output in outputs)
        for row, example in enumerate(batch):
            count = len(spans[row])
            own_outputs = classes[row, :count], stated[row, :count, :count], ended[row, :count, :count]
            predictions[example.text_id].append(
                decoding.decode_window(
                    example.window, encoded[row], span_logits[row], spans[row], own_outputs, list(wordings)
                )
            )
    return predictions
