"""Predict training rows with models that were not fitted to them.

Calibration, `threshold='auto'` and intervals are fitted to these predictions. Some estimators
produce them while fitting, as `held_out_`. The others are refitted on the Splitter's inner folds.
"""

from copy import copy

import numpy as np

from common.arrays.sparse import take_rows
from common.data.splitting.splitter import sample_stratified
from common.evaluation.fitting import TrainingSet, fit_copy
from common.inference.calibration import Calibrator
from common.models.estimator import Classifier
from common.models.findings import OutOfFoldPredictions

MIN_ROWS, MIN_MINORITY_ROWS = 1000, 100  # out-of-fold rows that are enough to calibrate on
INNER_TRAIN_ROWS = 10_000  # enough to fit a classifier on an inner fold


def can_use_builtin_predictions(training_set: TrainingSet) -> bool:
    """Return True if the estimator's `held_out_` is free of leakage.

    An out-of-bag tree or a leave-one-out kernel is fitted to rows of the same group or period.
    So the rows must be independent, or the Splitter must have chosen the validation rows.
    """
    is_independent = training_set.data.split_type == "shuffled" or training_set.model.stops_early
    return is_independent and not training_set.preprocessor.leaks_target


def needs_calibration(training_set: TrainingSet) -> bool:
    """Return True if the model's probabilities are biased. A linear model, and early stopping,
    give overconfident ones if the features leak the rows' labels."""
    model = training_set.model
    is_sensitive_to_leaks = model.is_linear or model.stops_early
    return model.needs_calibration or (
        is_sensitive_to_leaks and training_set.preprocessor.leaks_target
    )


def predict_out_of_fold(training_set: TrainingSet) -> OutOfFoldPredictions:
    """Refit on inner folds until MIN_ROWS rows, including MIN_MINORITY_ROWS minority-class rows,
    are predicted. The result is empty if there are no inner folds."""
    data, seed = training_set.data, training_set.splitter.seed
    classes, y = _encode_classes(training_set)
    folds = [OutOfFoldPredictions(np.empty(0, int), np.empty((0, len(classes) or 1)))]
    for train_indices, test_indices in training_set.splitter.make_inner_folds(data):
        if y is not None:  # a model fitted to a subsample has similar miscalibration
            train_indices = train_indices[
                _sample_indices(
                    train_indices, max(INNER_TRAIN_ROWS, len(train_indices) // 4), y, seed
                )
            ]
        test_indices = test_indices[_sample_indices(test_indices, 2 * MIN_ROWS, y, seed)]
        folds.append(
            OutOfFoldPredictions(
                test_indices, _predict_fold(training_set, train_indices, test_indices, classes)
            )
        )
        predicted_indices = np.concatenate([fold.row_indices for fold in folds])
        if (
            len(predicted_indices) >= MIN_ROWS
            and _count_minority(predicted_indices, y) >= MIN_MINORITY_ROWS
        ):
            break
    return OutOfFoldPredictions.concatenate(folds)


def fit_calibrator(
    training_set: TrainingSet, classifier: Classifier, out_of_fold: OutOfFoldPredictions | None
) -> Calibrator | None:
    """Return the fitted classifier's calibrator, or None if its probabilities need no change."""
    class_weights = classifier.class_weight_
    base_calibrator = Calibrator(-np.log(np.where(class_weights > 0, class_weights, 1)))
    if not needs_calibration(training_set):
        return base_calibrator if classifier.gives_probabilities and np.ptp(class_weights) else None
    (classes, y), w = _encode_classes(training_set), training_set.data.w
    assert out_of_fold and y is not None
    sample_size = max(MIN_ROWS, 10**5 // len(classes))
    sample_indices = _sample_indices(
        out_of_fold.row_indices, sample_size, y, training_set.splitter.seed
    )
    row_indices, prior = out_of_fold.row_indices[sample_indices], np.bincount(y, w) / w.sum()
    return base_calibrator.fit(
        out_of_fold.outputs[sample_indices], y[row_indices], w[row_indices], prior
    )


def _predict_fold(
    training_set: TrainingSet,
    train_indices: np.ndarray,
    test_indices: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """Fit a model to the rows at `train_indices`, and return its estimates for `test_indices`."""
    data, model, splitter = (
        training_set.data.take(train_indices),
        training_set.model,
        training_set.splitter,
    )
    if (X_extracted := training_set.extracted) is not None:
        preprocessor = copy(training_set.preprocessor)
        X_train = preprocessor.fit_final_steps(
            take_rows(X_extracted, train_indices), data, splitter.seed
        )
        X_test = preprocessor.apply_final_steps(take_rows(X_extracted, test_indices))
    else:
        X_train, X_test = (
            take_rows(training_set.X, train_indices),
            take_rows(training_set.X, test_indices),
        )
    fit_params = {"split": splitter.make_validation_split(data)} if model.takes_split else {}
    model = fit_copy(model, X_train, data, fit_params)
    if not len(classes):
        return model.estimates(X_test)
    estimates = np.zeros((len(test_indices), len(classes)))  # the fold may lack a class
    estimates[:, np.searchsorted(classes, model.class_labels)] = model.estimates(X_test)
    return estimates


def _encode_classes(training_set: TrainingSet) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the classes and each row's class index; for regression, no classes and None."""
    if (strata := training_set.data.strata) is None:
        return np.empty(0), None
    classes = np.unique(strata)
    return classes, np.searchsorted(classes, strata)


def _sample_indices(
    row_indices: np.ndarray, sample_size: int, y: np.ndarray | None, seed: int
) -> np.ndarray:
    """Return indices into `row_indices` for a stratified sample of `sample_size` rows, enlarged
    to hold MIN_MINORITY_ROWS minority-class rows."""
    minority_count = max(1, _count_minority(row_indices, y))
    sample_size = max(sample_size, MIN_MINORITY_ROWS * len(row_indices) // minority_count)
    if sample_size >= len(row_indices):
        return np.arange(len(row_indices))
    return sample_stratified(
        None if y is None else y[row_indices], len(row_indices), sample_size, seed
    )


def _count_minority(row_indices: np.ndarray, y: np.ndarray | None) -> int:
    """Count the rows outside the most frequent class; for regression, all the rows."""
    majority_count = 0 if y is None else np.bincount(y[row_indices], minlength=1).max()
    return len(row_indices) - majority_count
