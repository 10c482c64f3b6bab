"""Fit the blend of a comparison to its members' out-of-fold predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from common.data.dataset import Dataset
from common.data.splitting.splitter import Split
from common.evaluation.jobs import iter_completed_jobs
from common.evaluation.scores import FoldResult, compute_metrics
from common.evaluation.trainer import Trainer
from common.inference.decisions import DecisionPolicy
from common.inference.ensembles import WeightedEnsemble, choose_weights
from common.inference.trained_model import TrainedModel
from common.tasks.metrics import average_predictions


@dataclass
class SharedFolds:
    """Several models, and the folds that all are scored on."""

    trainers: Mapping[str, Trainer]  # by model name; they differ only in the model and its features
    data: Dataset
    splits: list[Split]

    @property
    def trainer(self) -> Trainer:
        return next(iter(self.trainers.values()))

    def get_training_data(self, fold_index: int | None) -> Dataset:
        """Return the training rows of fold `fold_index`, or of the final model if it is None."""
        data = self.data if fold_index is None else self.data.take(self.splits[fold_index][0])
        return self.trainer.limit_rows(data)


@dataclass
class EnsembleSelection(SharedFolds):
    member_results: dict[str, list[FoldResult]]

    @property
    def is_forecast(self) -> bool:
        """True for time series. Their backtests give too few residuals to fit intervals, so the
        blend uses the decision policy of its member with the greatest weight."""
        return self.data.schema.series_index is not None

    @cached_property
    def final_fit(self) -> tuple[np.ndarray, DecisionPolicy]:
        return self._fit_weights_and_policy(None)

    @property
    def weights(self) -> dict[str, float]:
        """The final weights that are not zero, by model name."""
        weights = zip(self.member_results, self.final_fit[0].tolist())
        return {name: weight for name, weight in weights if weight}

    def score_fold(self, fold_index: int) -> FoldResult:
        """Score the blend on fold `fold_index`, with weights and a policy fitted to other folds."""
        members = [results[fold_index] for results in self.member_results.values()]
        weights, policy = self._fit_weights_and_policy(fold_index)
        predictions = average_predictions([member.predictions for member in members], weights)
        if self.is_forecast:
            policy = members[weights.argmax()].policy or policy
        predictions = policy(predictions, self.data.take(self.splits[fold_index][1]))
        return replace(
            members[0],
            predictions=predictions,
            metrics=compute_metrics(self.data.schema.task, members[0].truth, predictions),
            policy=policy,
            seconds=sum(member.seconds for member, weight in zip(members, weights) if weight),
        )

    def refit(self, fold_index: int | None) -> TrainedModel:
        """Fit the members with positive weight to the training rows of fold `fold_index`, or to all
        rows if it is None."""
        weights, policy = (
            self.final_fit if fold_index is None else self._fit_weights_and_policy(fold_index)
        )
        data = self.get_training_data(fold_index)
        member_indices = np.flatnonzero(weights)[::-1]  # the slowest first, to balance the workers
        names = [list(self.member_results)[index] for index in member_indices]
        # The ensemble has the decision policy, so its members fit none.
        jobs = [
            (replace(self.trainers[name].as_temporary(), threshold=None, interval=None),)
            for name in names
        ]
        primary_index = int(weights[member_indices].argmax())
        if self.is_forecast:
            jobs[primary_index] = (self.trainers[names[primary_index]],)
        members = dict(iter_completed_jobs(Trainer.fit, data, jobs, names))
        pipelines = [members[index].primary_pipeline for index in range(len(jobs))]
        ensemble = WeightedEnsemble(pipelines, weights[member_indices])
        policy = members[primary_index].policy if self.is_forecast else policy
        return self.trainer.build_trained_model(ensemble, data, policy)

    def _fit_weights_and_policy(self, fold_index: int | None) -> tuple[np.ndarray, DecisionPolicy]:
        """Return the weights and policy for fold `fold_index`, or for the final model if None."""
        all_results = list(self.member_results.values())
        if not (source_indices := self._select_source_folds(fold_index)):  # first time-series fold
            policy = all_results[-1][0].policy
            assert policy
            return np.full(len(all_results), 1 / len(all_results)), policy
        members = [
            FoldResult.concatenate([results[index] for index in source_indices])
            for results in all_results
        ]
        predictions = [member.predictions for member in members]
        weights = choose_weights(members[0].truth, predictions, self.trainer.metric)
        out_of_fold = None
        if self.trainer.needs_out_of_fold and not self.is_forecast:
            out_of_fold_data = self.data.take(members[0].row_indices)
            out_of_fold = out_of_fold_data, average_predictions(predictions, weights)
        data = self.get_training_data(fold_index)
        return weights, self.trainer.fit_decision_policy(data, out_of_fold)

    def _select_source_folds(self, fold_index: int | None) -> list[int]:
        """Return the indices of the folds used to fit the weights for `fold_index`: all other
        folds, or only the earlier ones if the rows are time-ordered."""
        fold_count = (
            len(self.splits) if fold_index is None or self.data.times is None else fold_index
        )
        return [index for index in range(fold_count) if index != fold_index]
