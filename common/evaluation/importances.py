"""Permutation importances: the drop in score when one column is shuffled across the rows."""

from dataclasses import replace

import numpy as np

from common.arrays.sparse import densify
from common.data.dataset import Dataset
from common.data.splitting.splitter import shuffle_classes
from common.inference.trained_model import TrainedModel
from common.parallel.threads import make_slices
from common.tasks.metrics import Predictions, compute_log_loss

MAX_EXPLAINED_COLUMNS = 3100  # enough for colour images of 32 x 32
PREDICTION_BUDGET = 16_000  # total predicted rows, divided among the columns
MIN_ROWS, MAX_ROWS = 100, 2000
MIN_SCORE_DROP = 0.01


def compute_permutation_importances(
    trained_model: TrainedModel, test: Dataset, sample_fraction: float, seed: int
) -> np.ndarray | None:
    """Return a (2, columns) array, or None if the importance metric is undefined on `test`. For
    each shuffled column, row 0 is the decrease in that metric, and row 1 the increase in log loss
    (0 without probabilities). `sample_fraction` scales the number of `test` rows used."""
    column_count, task = len(test.schema.columns), trained_model.model.task
    # Sample the classes equally, so that a rare one is present. The AUC ignores class frequencies.
    sample_size = sample_fraction * np.clip(PREDICTION_BUDGET / column_count, MIN_ROWS, MAX_ROWS)
    indices_by_class = shuffle_classes(test.strata, test.row_count, seed)
    rows_per_class = int(sample_size / len(indices_by_class)) + 2
    test = test.take(np.concatenate([indices[:rows_per_class] for indices in indices_by_class]))
    X, rng = densify(test.X), np.random.default_rng(seed)

    def compute_scores(predictions: Predictions) -> np.ndarray:
        score = task.metrics[task.importance_metric](test.labels, predictions)
        return np.array([score, -(compute_log_loss(test.labels, predictions) or 0)], float)

    if np.isnan(reference_scores := compute_scores(trained_model.predict(test))).any():
        return None

    # A smaller test set is permuted more times.
    repeat_count = int(np.clip(sample_size / test.row_count, 1, 10))
    shuffled_column_indices = np.arange(column_count).repeat(repeat_count)
    score_drops = []
    for block in make_slices(len(shuffled_column_indices), 2**22 // X.size):
        X_copies = np.tile(X, (block.stop - block.start, 1, 1))
        for X_copy, column_index in zip(X_copies, shuffled_column_indices[block]):
            X_copy[:, column_index] = rng.permutation(X[:, column_index])
        weights = None if test.weights is None else np.tile(test.weights, len(X_copies))
        predictions = trained_model.predict(
            replace(test, X=X_copies.reshape(-1, column_count), weights=weights)
        )
        for row_slice in make_slices(len(X_copies) * test.row_count, test.row_count):
            score_drops.append(reference_scores - compute_scores(predictions[row_slice]))
    return np.reshape(score_drops, (column_count, repeat_count, 2)).mean(axis=1).T


def rank_importances(
    names: list[str], importances: np.ndarray, metric: str
) -> tuple[dict[str, float], str]:
    """Return the importances by column name, descending, and their metric. With many redundant
    columns, such as genes, no single one changes the AUC, so the log loss is used instead."""
    score_drops, loss_increases = importances
    if score_drops.max() < MIN_SCORE_DROP and loss_increases.any():
        score_drops, metric = loss_increases, "log_loss"
    return dict(sorted(zip(names, score_drops.tolist()), key=lambda item: -item[1])), metric
