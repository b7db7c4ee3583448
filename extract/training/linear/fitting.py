"""Regularized logistic and softmax regression over named features, trained with full-batch Adam.

It is deterministic.
"""

from collections import Counter

import numpy as np

from extract.language.weights import LinearModel


def fit_linear_model(
    labels,
    examples,
    targets,
    *,
    exclusive=False,
    penalty=1.0,
    dense_penalty=1.0,
    shared=0.0,
    min_feature_count=2,
    steps=150,
):
    """Fit a model. `examples` has (features, vector) pairs, and `targets` a row of 1, 0 or NaN (unknown) for each.

    With `shared`, each feature also has one weight for all labels, so that rare labels benefit from the others.
    """
    counts = Counter(name for features, _ in examples for name in features)
    feature_indexes = {
        name: n for n, name in enumerate(sorted(name for name, count in counts.items() if count >= min_feature_count))
    }
    vectors = np.array([vector for _, vector in examples], np.float32)
    targets = np.array(targets, np.float32)
    is_labelled = ~np.isnan(targets)
    example, label = np.nonzero(is_labelled)
    example_features = [
        np.array([feature_indexes[name] for name in features if name in feature_indexes], int)
        for features, _ in examples
    ]
    cell = np.repeat(np.arange(len(example)), [len(example_features[n]) for n in example])
    slot = np.concatenate([example_features[n] * len(labels) + k for n, k in zip(example, label, strict=True)])

    weights = [
        np.zeros(shape)
        for shape in ((len(feature_indexes), len(labels)), (vectors.shape[1], len(labels)), (len(feature_indexes), 1))
    ]
    means, squares = [np.zeros_like(w) for w in weights], [np.zeros_like(w) for w in weights]
    for step in range(1, steps + 1):
        sparse, dense, shared_weights = weights
        scores = (vectors @ dense.astype(np.float32)).astype(np.float64)
        scores[is_labelled] += np.bincount(cell, (sparse + shared * shared_weights).ravel()[slot], len(example))
        odds = np.exp(np.clip(scores, -30, 30))
        error = np.where(is_labelled, odds / (odds.sum(1, keepdims=True) if exclusive else 1 + odds) - targets, 0)
        by_feature = np.bincount(slot, error[is_labelled][cell], sparse.size).reshape(sparse.shape)
        gradients = (
            by_feature + penalty * sparse,
            vectors.T @ error.astype(np.float32) + dense_penalty * dense,
            shared * by_feature.sum(1, keepdims=True) + penalty * shared_weights,
        )
        for weight, mean, square, gradient in zip(weights, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            rate = 0.2 * (1 - step / (steps + 1))
            weight -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
    sparse, dense, shared_weights = weights
    return LinearModel(
        list(labels), feature_indexes, (sparse + shared * shared_weights).astype(np.float32), dense.astype(np.float32)
    )
