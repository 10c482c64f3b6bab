"""Fit and score one fold: the step that cross-validation, the search and the comparison share."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from common.data.dataset import Dataset
from common.data.series.history import History
from common.data.splitting.splitter import Split
from common.errors import InputError
from common.evaluation.importances import compute_permutation_importances
from common.evaluation.scores import FoldResult, score_model
from common.evaluation.trainer import Settings, Trainer
from common.inference.trained_model import TrainedModel
from common.timing import PhaseTimer


@dataclass(frozen=True)
class Study:
    """The optional computations of an evaluation, in addition to its scores."""

    settings: Sequence[Settings] = ()  # search candidates, ranked on each fit's training rows
    explain: bool = False  # permutation importances
    will_be_plotted: bool = False  # a figure needs learning curves, and every class score
    keeps_class_scores: bool = False  # for `scored`, which lists them with any reasons
    training_metric: str | None = None  # to compute on a sample of the training rows
    sample_fraction: float = 1  # this fold's fraction of the sample for importances


def fit_and_score(
    trainer: Trainer, train: Dataset, test: Dataset, study: Study
) -> tuple[TrainedModel, FoldResult]:
    """Fit `trainer` on `train`, and score the model on `test`."""
    start_time, train = time.perf_counter(), trainer.limit_rows(train)
    if train.schema.series_index and not train.horizon:
        train = replace(train, horizon=History.fit(train).measure_horizon(test) or None)
    trained_model = trainer.fit(train, test if study.will_be_plotted else None)
    result = score_trained_model(
        trained_model,
        train,
        test,
        study,
        trainer.timer,
        trainer.reason_count,
        trainer.splitter.seed,
    )
    result.seconds = time.perf_counter() - start_time
    if study.training_metric:
        result.train_score = trainer.compute_training_score(
            trained_model, train, study.training_metric
        )
    return trained_model, result


def score_split(trainer: Trainer, data: Dataset, split: Split, study: Study) -> FoldResult:
    """Run `fit_and_score` on one `split` of `data`, and discard the model."""
    train, test = map(data.take, split)
    _, result = fit_and_score(replace(trainer, will_be_saved=False), train, test, study)
    result.row_indices = split[1]
    if not (study.will_be_plotted or study.keeps_class_scores):
        result.drop_class_scores()
    return result


def try_score_split(
    trainer: Trainer, data: Dataset, split: Split, study: Study
) -> FoldResult | InputError:
    """Run `score_split`, but return its error, so that other candidates can still be ranked."""
    try:
        return score_split(trainer, data, split, study)
    except InputError as error:
        return error


def score_trained_model(
    trained_model: TrainedModel,
    train: Dataset | None,
    test: Dataset,
    study: Study,
    timer: PhaseTimer,
    reason_count: int | None,
    seed: int = 0,
) -> FoldResult:
    """Score `trained_model` on `test`, as `study` specifies. `train` is None for a loaded model."""
    result = score_model(trained_model, train, test, timer)
    with timer.measure("explain") if study.explain else nullcontext():
        if study.explain:
            result.importances = compute_permutation_importances(
                trained_model, test, study.sample_fraction, seed
            )
        if study.keeps_class_scores and reason_count:
            result.predictions = trained_model.with_reasons(result.predictions, test, reason_count)
    if study.will_be_plotted:
        result.uncalibrated = trained_model.predict_uncalibrated(test)
        result.curves = trained_model.findings().curves
    return result
