"""Grid search: rank hyperparameter settings by cross-validation within the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.errors import DivergenceError, InputError
from common.evaluation.folds import Study, try_score_split
from common.evaluation.jobs import iter_completed_jobs
from common.evaluation.scores import FoldResult, aggregate_fold_metric, average_scores
from common.evaluation.trainer import Settings, Trainer
from common.features.pipeline import Recipe
from common.models.params import get_annotations, parse_value
from common.tasks.metrics import LOWER_IS_BETTER
from common.timing import PhaseTimer

MAX_CANDIDATES = 10_000
UNSEARCHABLE_PARAMS = {"seed", "categorical", "counts", "image_shape", "check_gradients"}
UNSEARCHABLE_PARAMS |= {"rotate", "edge_dims"}
THRESHOLD_FREE_METRICS = ("auc", "average_precision", "log_loss")


@dataclass
class Trial:
    params: Settings
    metric: str
    score: float | None  # None if training diverged
    train_score: float | None


def get_search_hints(model: Any) -> dict[str, Any]:
    """Return the type annotation of each parameter that `search` accepts, by name: the parameters
    of `model` and the fields of `Recipe`, except UNSEARCHABLE_PARAMS."""
    hints = get_annotations(type(model)) | get_annotations(Recipe)
    names = model.get_params() | vars(Recipe())
    return {name: hints[name] for name in names if name not in UNSEARCHABLE_PARAMS}


def parse_search_grid(specifications: Sequence[str], model: Any) -> list[Settings]:
    """Return the parameter grid of `specifications`, with values parsed to the types that `model`
    declares: ["C=1/10"] gives [{"C": 1.0}, {"C": 10.0}]."""
    hints = get_search_hints(model)
    grid: dict[str, list[Any]] = {}
    for text in specifications:
        name, _, values = text.partition("=")
        name = name.strip().replace("-", "_")
        if name not in hints or not values:
            raise InputError(
                f"`search` {text}: expected NAME=A/B, where NAME is one of {', '.join(hints)}"
            )
        if name in grid:
            raise InputError(f"`search` {text}: {name} is set twice; remove one")
        try:
            grid[name] = [parse_value(hints[name], value) for value in values.split("/")]
        except InputError as error:
            raise InputError(f"`search` {text}: {error}") from None
    return expand_grid(grid)


def expand_grid(grid: Mapping[str, Sequence[Any]]) -> list[Settings]:
    if (candidate_count := prod(map(len, grid.values()))) > MAX_CANDIDATES:
        raise InputError(
            f"`search` takes at most {MAX_CANDIDATES:,} combinations, not {candidate_count:,}"
        )
    return [dict(zip(grid, values)) for values in product(*grid.values())] if grid else []


def rank_settings(trainer: Trainer, data: Dataset, settings: Sequence[Settings]) -> list[Trial]:
    """Return a trial for each of `settings`, best first. Those that diverge come last."""
    inner_trainer = trainer.resolve_defaults(data, settings).as_temporary()
    inner_trainer = replace(inner_trainer, timer=PhaseTimer(), interval=None)
    metric, splits = str(inner_trainer.metric), trainer.splitter.make_folds(data)
    if metric in THRESHOLD_FREE_METRICS:
        inner_trainer = replace(inner_trainer, threshold=None)
    study = Study(training_metric=metric)
    jobs = [
        (inner_trainer.with_settings(params), split, study)
        for params in settings
        for split in splits
    ]
    results: dict[int, FoldResult] = {}
    with trainer.timer.measure("search"):
        for index, result in iter_completed_jobs(try_score_split, data, jobs):
            if isinstance(result, FoldResult):
                results[index] = result
            elif not isinstance(result, DivergenceError):
                raise result

    trials = []
    for index, params in enumerate(settings):
        job_indices = range(index * len(splits), (index + 1) * len(splits))
        trial = Trial(params, metric, None, None)
        if all(job_index in results for job_index in job_indices):
            folds = [results[job_index] for job_index in job_indices]
            trial.score = aggregate_fold_metric(folds, metric, trainer.model.task)[0]
            trial.train_score = average_scores([fold.train_score for fold in folds])
        trials.append(trial)
    if len(results) == len(jobs) and all(trial.score is None for trial in trials):
        raise InputError(f"`metric={metric!r}` is undefined for every `search` candidate")
    return sorted(trials, key=lambda trial: get_sort_key(trial.score, metric))


def get_sort_key(score: float | None, metric: str) -> float:
    """Return a key that sorts the best `score` first, and a missing one last."""
    if score is None:
        return np.inf
    return score if metric in LOWER_IS_BETTER else -score
