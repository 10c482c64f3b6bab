"""Rank several models, and their blend, by their scores on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from common.errors import InputError
from common.evaluation.blending import EnsembleSelection, SharedFolds
from common.evaluation.folds import Study, try_score_split
from common.evaluation.jobs import iter_completed_jobs
from common.evaluation.racing import MIN_RACE_ROWS, ROW_LOSS_METRICS, find_dominated_models
from common.evaluation.scores import (
    FoldResult,
    aggregate_fold_metric,
    compute_baseline_scores,
    find_baseline_losses,
)
from common.evaluation.search import get_sort_key
from common.inference.trained_model import TrainedModel

BLEND = "blend"

Outcomes = dict[str, dict[int, FoldResult | InputError]]  # by model name and fold index


@dataclass
class LeaderboardEntry:
    """One row of the ranking. The field names are keys of the JSON report."""

    model: str
    scores: list[float] = field(default_factory=list)  # one per fold
    score: float | None = None
    spread: float | None = None  # the standard deviation of `scores`
    seconds: float = 0.0  # to fit and predict one fold
    ties_with_best: bool = False
    loses_to_baseline: list[str] = field(default_factory=list)  # metrics worse than the baseline
    reason: str | None = None  # the error message, if `score` is None
    metrics: dict[str, float | None] = field(default_factory=dict)
    weights: dict[str, float] | None = None  # of the blend's members
    stopped_early: bool = False  # it was dominated on one fold, and not run on the others


@dataclass
class Comparison(SharedFolds):
    keeps_class_scores: bool = False
    uses_racing: bool = False  # stop the models that are dominated after one fold
    results: dict[str, list[FoldResult]] = field(default_factory=dict)  # by model name
    entries: list[LeaderboardEntry] = field(default_factory=list)  # best first
    ensemble: EnsembleSelection | None = None
    is_interrupted: bool = False

    @property
    def metric(self) -> str:
        return str(self.trainer.metric)

    @property
    def choice(self) -> str:
        """The name of the model to use: the blend, unless one model is significantly better or
        is the blend's only member."""
        for entry in self.entries:
            if entry.weights and entry.ties_with_best:
                return BLEND if len(entry.weights) > 1 else next(iter(entry.weights))
        return self.entries[0].model

    def run(self) -> None:
        """Fill `entries`. After Ctrl-C, the models that had finished are still ranked."""
        self._score_models()
        members = {
            name: folds
            for name, folds in self.results.items()
            if len(folds) == len(self.splits) and _can_blend(folds)
        }
        if len(members) > 1:
            self.ensemble = EnsembleSelection(self.trainers, self.data, self.splits, members)
            self._add_entry(BLEND, list(map(self.ensemble.score_fold, range(len(self.splits)))))
            self.entries[-1].weights = self.ensemble.weights
        self.entries.sort(
            key=lambda entry: (
                entry.score is None,
                entry.stopped_early,
                get_sort_key(entry.score, self.metric),
            )
        )
        self._mark_ties()

    def refit(self, fold_index: int | None = None) -> TrainedModel:
        """Fit the selected model to fold `fold_index`'s training rows, or to all rows if None."""
        if self.ensemble and self.choice == BLEND:
            return self.ensemble.refit(fold_index)
        return self.trainers[self.choice].fit(self.get_training_data(fold_index))

    def add_reasons(self, reason_count: int) -> list[FoldResult]:
        """Return the chosen model's fold results with reasons, for which each fold is refitted."""
        results = []
        for index, (result, (_, test_indices)) in enumerate(
            zip(self.results[self.choice], self.splits)
        ):
            trained_model, test_data = self.refit(index), self.data.take(test_indices)
            predictions = trained_model.with_reasons(result.predictions, test_data, reason_count)
            results.append(replace(result, predictions=predictions))
        return results

    def _score_models(self) -> None:
        """Score every model on the last fold, and those that are not dominated on the others."""
        names, last_index = list(self.trainers), len(self.splits) - 1
        outcomes: Outcomes = {name: {} for name in names}
        stopped_names: list[str] = []
        try:
            if self.uses_racing and len(self.splits[-1][1]) >= MIN_RACE_ROWS:
                self._run_folds(names, [last_index], outcomes)
                stopped_names = self._find_dominated_names(outcomes, last_index)
            names = [name for name in names if name not in stopped_names]
            self._run_folds(names, range(len(self.splits)), outcomes)
        except KeyboardInterrupt:
            self.is_interrupted = True
        for name, outcome_by_fold in outcomes.items():
            folds = [
                fold for _, fold in sorted(outcome_by_fold.items()) if isinstance(fold, FoldResult)
            ]
            if errors := [
                fold for fold in outcome_by_fold.values() if isinstance(fold, InputError)
            ]:
                self.entries.append(LeaderboardEntry(name, reason=str(errors[0])))
            elif len(folds) < len(self.splits) and name not in stopped_names:
                self.entries.append(LeaderboardEntry(name, reason="the run was interrupted"))
            else:
                self._add_entry(name, folds)
                self.entries[-1].stopped_early = name in stopped_names

    def _run_folds(self, names: list[str], fold_indices: Sequence[int], outcomes: Outcomes) -> None:
        """Score each model in `names` on each of `fold_indices`, and store the results in
        `outcomes`. Pairs that are already in `outcomes` are skipped."""
        study = Study(keeps_class_scores=self.keeps_class_scores)
        keys = [
            (name, fold_index)
            for name in names
            for fold_index in fold_indices
            if fold_index not in outcomes[name]
        ]
        jobs = [
            (self.trainers[name].as_temporary(), self.splits[fold_index], study)
            for name, fold_index in keys
        ]
        job_names = [name for name, _ in keys]
        for job_index, outcome in iter_completed_jobs(try_score_split, self.data, jobs, job_names):
            name, fold_index = keys[job_index]
            outcomes[name][fold_index] = outcome

    def _find_dominated_names(self, outcomes: Outcomes, fold_index: int) -> list[str]:
        results = {
            name: fold
            for name, outcome_by_fold in outcomes.items()
            if isinstance(fold := outcome_by_fold[fold_index], FoldResult) and _can_blend([fold])
        }
        can_test = results and self.metric in ROW_LOSS_METRICS
        return find_dominated_models(results, self.metric) if can_test else []

    def _add_entry(self, name: str, folds: list[FoldResult]) -> None:
        self.results[name], task = folds, self.data.schema.task
        aggregates = {metric: aggregate_fold_metric(folds, metric, task) for metric in task.metrics}
        score, fold_scores = aggregates[self.metric]
        metrics = {metric: value for metric, (value, _) in aggregates.items()}
        has_threshold = bool(folds[0].policy and folds[0].policy.shifts_boundary)
        baseline = compute_baseline_scores(folds, task)
        entry = LeaderboardEntry(
            name,
            fold_scores,
            score,
            spread=float(np.std(fold_scores)) if len(fold_scores) > 1 else None,
            seconds=float(np.mean([fold.seconds for fold in folds])),
            loses_to_baseline=find_baseline_losses(metrics | baseline, has_threshold),
            reason=f"{self.metric} is undefined for this model" if score is None else None,
            metrics=metrics,
        )
        self.entries.append(entry)

    def _mark_ties(self) -> None:
        best_entry = self.entries[0]
        test_train_ratio = float(np.mean([len(test) / len(train) for train, test in self.splits]))
        for entry in self.entries:
            # One outlying fold inflates the variance, so that the t-test alone would find a tie.
            is_worse = entry is not best_entry and {"rmse", "log_loss"} & {*entry.loses_to_baseline}
            if not (entry.reason or entry.stopped_early or is_worse):
                entry.ties_with_best = is_tie(entry.scores, best_entry.scores, test_train_ratio)


def _can_blend(folds: list[FoldResult]) -> bool:
    """Return True for a regressor, or for a classifier whose probabilities were all stored."""
    return all(
        fold.metrics.get("log_loss", 0) is not None and not fold.has_dropped_scores
        for fold in folds
    )


def is_tie(scores: list[float], best_scores: list[float], test_train_ratio: float) -> bool:
    """Return True unless a paired t-test at 5% separates `scores` from `best_scores`.

    Folds have training rows in common, so the variance of the mean difference is increased by
    `test_train_ratio` (test / training rows) times the variance across folds (Nadeau and Bengio).
    """
    from scipy.special import stdtrit

    differences, fold_count = np.subtract(scores, best_scores), len(best_scores)
    if fold_count < 2:
        return True
    standard_error = np.sqrt(differences.var(ddof=1) * (1 / fold_count + test_train_ratio))
    return bool(abs(differences.mean()) <= stdtrit(fold_count - 1, 0.975) * standard_error)
