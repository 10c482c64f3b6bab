"""Preprocess the training rows, and fit one estimator or a bag of them to the features."""

from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np

from common.arrays.sparse import Matrix
from common.data.dataset import Dataset
from common.data.splitting.splitter import FOLD_COUNT, MIN_VALIDATION_ROWS, Split, Splitter
from common.features.factory import make_preprocessor
from common.features.pipeline import Preprocessor, Recipe
from common.inference.bagging import BaggedEstimator
from common.models.estimator import Predictor
from common.models.findings import OutOfFoldPredictions
from common.parallel.processes import choose_worker_count, map_in_processes

SCORE_SAMPLE_ROWS = 1000  # enough for a training score or its learning curve
HELD_OUT_CURVE_ROWS = 10_000

FitParams = dict[str, Any]  # keyword arguments of `Predictor.fit`


@dataclass
class TrainingSet:
    data: Dataset
    X: Matrix  # the features of `data`
    preprocessor: Preprocessor  # fitted to `data`
    model: Predictor  # unfitted, with the parameters that describe the features
    splitter: Splitter
    extracted: Matrix | None  # the features before reduction, if the reduction leaks the target


def build_training_set(
    model: Predictor, recipe: Recipe, splitter: Splitter, data: Dataset
) -> TrainingSet:
    preprocessor = make_preprocessor(recipe, data.schema, model)
    X_extracted = preprocessor.fit_extraction_steps(data, splitter.seed)
    X = preprocessor.fit_final_steps(X_extracted, data, splitter.seed)
    params = preprocessor.get_model_params(X.shape[1])
    model = replace(model, **{name: params[name] for name in params.keys() & model.get_params()})
    X_extracted = X_extracted if preprocessor.leaks_target else None
    return TrainingSet(data, X, preprocessor, model, splitter, X_extracted)


def fit_estimator(
    training_set: TrainingSet, eval_data: Dataset | None, is_trial: bool = False
) -> tuple[Predictor | BaggedEstimator, OutOfFoldPredictions | None]:
    """Return the fitted estimator, and any out-of-fold predictions produced by fitting. If
    `is_trial`, only the first member of a bagged estimator is fitted."""
    data, model, splitter = training_set.data, training_set.model, training_set.splitter
    fit_params: list[FitParams] = [
        {"split": split} if split else {} for split in _choose_member_splits(training_set)
    ][: 1 if is_trial else None]
    if "groups" in signature(model.fit).parameters and data.split_type == "shuffled":
        fit_params[0]["groups"] = splitter.find_duplicates(data)
    if eval_data and model.keeps_curves:
        samples = {
            "training": splitter.sample(data, SCORE_SAMPLE_ROWS),
            "held-out": splitter.sample(eval_data, HELD_OUT_CURVE_ROWS),
        }
        fit_params[0]["eval_sets"] = {
            name: (training_set.preprocessor.transform(sample), sample.y)
            for name, sample in samples.items()
        }

    if len(fit_params) == 1:
        members = [fit_copy(model, training_set.X, data, fit_params[0])]
    else:
        worker_count = choose_worker_count(len(fit_params) * training_set.X.size)
        members = map_in_processes(
            _fit_member, training_set, list(enumerate(fit_params)), worker_count
        )
    member_predictions = [
        member.held_out_
        for member in members
        if hasattr(member, "held_out_") and len(member.held_out_.row_indices)
    ]
    return (
        BaggedEstimator(members) if len(members) > 1 else members[0],
        OutOfFoldPredictions.concatenate(member_predictions) if member_predictions else None,
    )


def fit_copy(model: Predictor, X: Matrix, data: Dataset, fit_params: FitParams) -> Predictor:
    """Return a copy of `model` that is fitted to `X`, with the labels and weights of `data`."""
    weight_params = {} if data.weights is None else {"sample_weight": data.weights}
    return replace(model).fit(X, data.labels, **weight_params, **fit_params)


def _choose_member_splits(training_set: TrainingSet) -> list[Split | None]:
    """Return the `split` argument of each estimator to fit; None passes no split."""
    data, model, splitter = training_set.data, training_set.model, training_set.splitter
    if model.stops_early and not data.schema.image_shape and data.row_count >= MIN_VALIDATION_ROWS:
        if data.times is not None:  # an early fold would have too few training rows
            return [splitter.make_validation_split(data)] * FOLD_COUNT
        if folds := splitter.make_inner_folds(data):
            return list(folds)
    needs_split = model.stops_early or (model.takes_split and data.split_type != "shuffled")
    return [splitter.make_validation_split(data) if needs_split else None]


def _fit_member(training_set: TrainingSet, task: tuple[int, FitParams]) -> Predictor:
    """Fit one member of a bagged estimator. `task` holds its index and fit parameters. A member
    with index > 0 derives its seed from that index."""
    (index, fit_params), model = task, training_set.model
    if index:
        rng = np.random.default_rng([model.get_params()["seed"], index])
        params: dict[str, Any] = {"seed": int(rng.integers(2**63))}
        model = replace(model, **params)
    return fit_copy(model, training_set.X, training_set.data, fit_params)
