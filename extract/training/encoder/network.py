"""The network: one encoder pass scores every span as a mention, and every pair of mentions against every predicate."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from extract.language.model import features

MAX_MENTION_WIDTH = 32
MENTION_SIZE = 256
PAIR_SIZE = 192
HEAD_COUNT, HEAD_SIZE = 4, 32
DISTANCE_BUCKET_COUNT = 33
MASKED = -1e4


def get_distance_bucket(distance: Tensor) -> Tensor:
    """Map a signed distance to a bucket, on a logarithmic scale."""
    magnitude = (torch.log(distance.abs().float() + 1) * 2.9).long().clamp(max=DISTANCE_BUCKET_COUNT // 2)
    return DISTANCE_BUCKET_COUNT // 2 + torch.where(distance < 0, -magnitude, magnitude)


def select_rows(rows: Tensor, indexes: Tensor) -> Tensor:
    """Select `indexes` (batch, count) from `rows` (batch, length, size)."""
    return rows.gather(1, indexes[..., None].expand(-1, -1, rows.shape[-1]))


class Encoder(nn.Module):
    """A pretrained transformer, with embeddings for token shape and block role, and the span and predicate heads."""

    def __init__(self, pretrained_directory: str) -> None:
        super().__init__()
        self.transformer = AutoModel.from_pretrained(pretrained_directory, add_pooling_layer=False, dtype=torch.float32)
        self.transformer.get_input_embeddings().requires_grad_(False)
        size = self.transformer.config.hidden_size
        self.shapes = nn.Embedding(features.SHAPE_COUNT, size)
        self.roles = nn.Embedding(features.ROLE_COUNT, size)
        nn.init.zeros_(self.shapes.weight)
        nn.init.zeros_(self.roles.weight)
        self.span_head = nn.Linear(size, 2 * HEAD_SIZE + 3)
        self.predicate_head = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * PAIR_SIZE + 1))

    def forward(self, columns: Tensor, mask: Tensor) -> Tensor:
        """Return the hidden states of a batch of `Features.columns`."""
        embeddings = self.transformer.get_input_embeddings()(columns[..., features.TOKEN_ID])
        embeddings = embeddings + self.shapes(columns[..., features.SHAPE]) + self.roles(columns[..., features.ROLE])
        hidden = self.transformer.embeddings(inputs_embeds=embeddings)
        attention_bias = ((1 - mask.float()) * MASKED)[:, None, None, :]
        hidden = self.transformer.encoder(hidden, attention_mask=attention_bias)[0]
        return functional.layer_norm(hidden, (self.shapes.embedding_dim,))

    def score_spans(self, hidden: Tensor, columns: Tensor) -> Tensor:
        """Return mention logits, indexed by first and last token. An impossible span has `MASKED`."""
        starts, ends, scalars = self.span_head(hidden).float().split([HEAD_SIZE, HEAD_SIZE, 3], -1)
        continuation = functional.logsigmoid(scalars[..., 2] + 2).cumsum(1)
        logits = (starts @ ends.transpose(1, 2)).float() / HEAD_SIZE**0.5 - 4
        logits = logits + (scalars[..., 0] - continuation)[:, :, None] + (scalars[..., 1] + continuation)[:, None, :]
        positions = torch.arange(columns.shape[1], device=columns.device)
        width = positions[None, :] - positions[:, None]
        segments = columns[..., features.SEGMENT]
        is_possible = (width >= 0) & (width < MAX_MENTION_WIDTH) & (segments[:, :, None] == segments[:, None, :])
        is_possible = is_possible & (columns[..., features.IS_WORD_START] > 0)[:, :, None]
        is_possible = is_possible & (columns[..., features.IS_WORD_END] > 0)[:, None, :]
        return logits.masked_fill(~is_possible, MASKED)

    def embed_predicates(self, columns: Tensor, mask: Tensor) -> Tensor:
        """Return a vector for each description: weights for "stated", weights for "ended", and a bias.

        Only the word embeddings are used. Encoding every description at every step would dominate training on a CPU.
        """
        embeddings = self.transformer.get_input_embeddings()(columns[..., features.TOKEN_ID])
        hidden, weights = functional.layer_norm(embeddings, (self.shapes.embedding_dim,)), mask.float()[..., None]
        vectors: Tensor = self.predicate_head((hidden * weights).sum(1) / weights.sum(1))
        return vectors


class PairHead(nn.Module):
    """Classifies mentions, and scores each ordered pair from its two mentions and the tokens that both attend to."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.1)
        self.mention = nn.Sequential(nn.Linear(3 * hidden_size, MENTION_SIZE), nn.GELU(), nn.LayerNorm(MENTION_SIZE))
        self.classifier = nn.Linear(MENTION_SIZE, len(features.CLASSES))
        self.queries = nn.Linear(MENTION_SIZE, 2 * HEAD_COUNT * HEAD_SIZE)
        self.keys_and_values = nn.Linear(hidden_size, 2 * HEAD_COUNT * HEAD_SIZE)
        self.position_bias = nn.Linear(DISTANCE_BUCKET_COUNT, 2 * HEAD_COUNT, bias=False)
        self.arguments = nn.Linear(MENTION_SIZE, 4 * PAIR_SIZE)
        self.interaction = nn.Linear(PAIR_SIZE + HEAD_COUNT * HEAD_SIZE + 2 * DISTANCE_BUCKET_COUNT, PAIR_SIZE)
        self.first_norm, self.second_norm = nn.LayerNorm(PAIR_SIZE), nn.LayerNorm(PAIR_SIZE)
        self.mixer = nn.Linear(2 * PAIR_SIZE, PAIR_SIZE)
        self.row_mixer, self.column_mixer = nn.Linear(PAIR_SIZE, PAIR_SIZE), nn.Linear(PAIR_SIZE, PAIR_SIZE)
        self.output = nn.Linear(PAIR_SIZE, PAIR_SIZE)
        for mixer in (self.mixer, self.row_mixer, self.column_mixer):  # at random, they drown each pair's own signal
            nn.init.zeros_(mixer.weight)

    def forward(
        self, hidden: Tensor, columns: Tensor, spans: Tensor, span_mask: Tensor, predicates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return class logits, and "stated" and "ended" logits indexed by example, subject, object and predicate."""
        hidden = self.dropout(hidden)
        first, last = spans[..., 0], spans[..., 1]
        positions = torch.arange(hidden.shape[1], device=hidden.device)
        distance = (positions - last[..., None]).clamp(min=0) + (positions - first[..., None]).clamp(max=0)
        is_inside = (distance == 0).float()
        mean = is_inside / is_inside.sum(-1, keepdim=True).clamp(min=1) @ hidden
        mentions = self.mention(torch.cat([select_rows(hidden, first), select_rows(hidden, last), mean], -1))

        subjects, objects, left, right = self.arguments(mentions).split(PAIR_SIZE, -1)
        segments = columns[..., features.SEGMENT].gather(1, first)
        parts = [
            left[:, :, None] * right[:, None, :],
            self._pool_context(hidden, columns, mentions, distance),
            _encode_distance(first[:, None, :] - first[:, :, None]),
            _encode_distance(segments[:, None, :] - segments[:, :, None]),
        ]
        pairs = self.interaction(torch.cat([part.to(left.dtype) for part in parts], -1))
        pairs = self.first_norm(functional.gelu(pairs + subjects[:, :, None] + objects[:, None, :]))

        # Each pair sees its reverse, and the other pairs that compete for its subject or its object.
        masked = pairs.masked_fill(~(span_mask[:, :, None] & span_mask[:, None, :])[..., None], -3.0)
        competitors = self.row_mixer(masked.amax(2, keepdim=True)) + self.column_mixer(masked.amax(1, keepdim=True))
        mixed = self.mixer(torch.cat([pairs, pairs.transpose(1, 2)], -1)) + 0.3 * competitors
        pairs = self.output(self.dropout(self.second_norm(pairs + functional.gelu(mixed))))

        stated, ended, bias = predicates.split([PAIR_SIZE, PAIR_SIZE, 1], -1)
        stated_logits = (pairs @ stated.T).float() * 0.25 + bias[:, 0] - 7
        return self.classifier(mentions), stated_logits, (pairs @ ended.T).float() * 0.25 - 2

    def _pool_context(self, hidden: Tensor, columns: Tensor, mentions: Tensor, distance: Tensor) -> Tensor:
        """Average the tokens by the product of the subject's and the object's attention to them."""
        keys, values = self.keys_and_values(hidden).unflatten(-1, (2, HEAD_COUNT, HEAD_SIZE)).unbind(2)
        queries = self.queries(mentions).unflatten(-1, (2, HEAD_COUNT, HEAD_SIZE))
        bias = self.position_bias(_encode_distance(distance)).unflatten(-1, (2, HEAD_COUNT)).permute(3, 0, 4, 1, 2)
        logits = torch.einsum("bmahd,bthd->abhmt", queries, keys).float() / HEAD_SIZE**0.5 + 4 * bias.float()
        logits = logits.masked_fill((columns[..., features.ROLE] == 0)[None, :, None, None, :], MASKED)
        by_subject, by_object = logits.softmax(-1).unbind(0)
        weighted = by_object.transpose(2, 3)[..., None] * values.transpose(1, 2)[:, :, :, None, :]
        totals = (by_subject @ weighted.flatten(3)).unflatten(-1, (-1, HEAD_SIZE)).float()
        norms = (by_subject @ by_object.transpose(2, 3)).float()[..., None] + 1e-8
        return (totals / norms).permute(0, 2, 3, 1, 4).flatten(3)


def _encode_distance(distance: Tensor) -> Tensor:
    buckets = torch.arange(DISTANCE_BUCKET_COUNT, device=distance.device)
    return (get_distance_bucket(distance)[..., None] == buckets).float()


class Network(nn.Module):
    def __init__(self, pretrained_directory: str) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained_directory)
        self.pair_head = PairHead(self.encoder.shapes.embedding_dim)
