"""The trained linear models, stored as plain arrays in `weights.npz`. `make weights` rebuilds them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class LinearModel:
    """Scores each label as the sum of the sparse features' weights and the projection of a dense vector."""

    labels: list[str]
    feature_indexes: Mapping[str, int]
    sparse_weights: Vector
    dense_weights: Vector

    def compute_scores(self, features: Iterable[str], vector: Vector) -> Vector:
        rows = [row for row in map(self.feature_indexes.get, features) if row is not None]
        return np.add.reduce(self.sparse_weights.take(rows, axis=0)) + vector @ self.dense_weights  # type: ignore[no-any-return]


@cache
def load_models() -> dict[str, LinearModel]:
    with np.load(WEIGHTS_PATH, allow_pickle=False) as arrays:
        return {
            name: LinearModel(
                arrays[f"{name}.labels"].tolist(),
                {row: n for n, row in enumerate(arrays[f"{name}.rows"].tobytes().decode().split("\n"))},
                arrays[f"{name}.sparse"].astype(np.float32),
                arrays[f"{name}.dense"].astype(np.float32),
            )
            for name in {key.partition(".")[0] for key in arrays}
        }


def save_models(models: Mapping[str, LinearModel]) -> None:
    arrays: dict[str, NDArray[np.generic]] = {}
    for name, model in models.items():
        arrays[f"{name}.labels"] = np.array(model.labels)
        arrays[f"{name}.rows"] = np.frombuffer("\n".join(model.feature_indexes).encode(), np.uint8)
        arrays[f"{name}.sparse"] = model.sparse_weights.astype(np.float16)
        arrays[f"{name}.dense"] = model.dense_weights.astype(np.float16)
    np.savez_compressed(WEIGHTS_PATH, allow_pickle=False, **arrays)
    load_models.cache_clear()
