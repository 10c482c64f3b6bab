"""Racing: skip the folds and models that are unlikely to change a comparison's selection."""

from collections.abc import Mapping

import numpy as np

from common.data.splitting.splitter import Split
from common.evaluation.scores import FoldResult
from common.inference.ensembles import choose_weights, compute_row_losses, stack_outputs

MIN_SCORED_ROWS = 2500
MIN_RACE_ROWS = 1000  # per test fold; with fewer, stopping a model saves little time
MIN_Z_SCORE = 3.0
ROW_LOSS_METRICS = ("log_loss", "r2", "rmse", "rmsle")  # monotonic in `compute_row_losses`


def select_folds(splits: list[Split]) -> list[Split]:
    """Return the shortest suffix of `splits`, of length >= 2, with MIN_SCORED_ROWS test rows."""
    row_counts = np.cumsum([len(test) for _, test in reversed(splits)])
    return splits[-max(2, int(np.searchsorted(row_counts, MIN_SCORED_ROWS)) + 1) :]


def find_dominated_models(results: Mapping[str, FoldResult], metric: str) -> list[str]:
    """Return the names of the models in `results`, all of one fold, that have zero weight in the
    blend and a greater loss than the best model, by a paired z-test over the rows."""
    folds = list(results.values())
    truth, predictions = folds[0].truth, [fold.predictions for fold in folds]
    row_weights = predictions[0].w / predictions[0].w.sum()
    losses = compute_row_losses(truth, stack_outputs(truth, predictions), predictions[0], metric)
    differences = losses - losses[np.argmin(losses @ row_weights)]
    mean_differences = differences @ row_weights
    standard_errors = np.sqrt((differences - mean_differences[:, None]) ** 2 @ row_weights**2)
    is_unused = choose_weights(truth, predictions, metric) == 0
    is_dominated = is_unused & (mean_differences > MIN_Z_SCORE * standard_errors)
    return [name for name, is_stopped in zip(results, is_dominated) if is_stopped]
