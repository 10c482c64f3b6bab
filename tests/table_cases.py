"""Synthetic tables with known answers. Each returns X and y for training, then for testing."""

import numpy as np


def split_in_half(X, y):
    train_count = len(y) // 2
    return X[:train_count], y[:train_count], X[train_count:], y[train_count:]


def compute_recall(model, X, y):
    return np.mean(model.predict(X[y]))


def make_rare_tail(rng):
    amounts = rng.lognormal(4, 1, 80_000).round(2)
    X = np.column_stack([rng.normal(size=(80_000, 2)), amounts])
    return split_in_half(X, amounts > np.quantile(amounts, 0.9985))


def make_many_categories(rng):
    codes = rng.integers(800, size=32_000)
    return split_in_half(
        np.column_stack([codes, rng.normal(size=(32_000, 2))]), (rng.random(800) < 0.5)[codes]
    )


def make_noise_categories(rng):
    X = np.column_stack([rng.integers(200, size=(3000, 3)), rng.normal(size=(3000, 3))])
    return split_in_half(X, X[:, 3] + X[:, 4] + 0.8 * rng.normal(size=3000) > 0)


def make_imbalanced_classes(rng):
    X, y = rng.normal(size=(8000, 4)), rng.random(8000) < 0.08
    X[y, :2] += 1
    return split_in_half(X, y)


def make_collinear_features(rng):
    prices, price_changes = rng.normal(100, 20, 20_000), rng.normal(size=20_000)
    X = np.column_stack([prices, prices + 0.2 * price_changes])
    return split_in_half(X, price_changes + 0.3 * rng.normal(size=20_000) > 0)


def make_rare_class(rng):
    X = rng.normal(size=(120_000, 6))
    return split_in_half(X, X[:, 0] > 3.09)


def make_sparse_flags(rng):
    y = rng.random(3000) < 1 / 6
    rates = np.tile(np.exp(rng.uniform(np.log(0.002), np.log(0.03), 300)), (3000, 1))
    rates[y, :30] *= 8
    return split_in_half((rng.random(rates.shape) < rates).astype(float), y)


def format_csv(**columns):
    rows = [columns, *zip(*columns.values())]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)
