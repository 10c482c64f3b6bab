"""Weighted ensembles. The members' errors partly cancel, which tends to improve accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from common.data.dataset import Dataset
from common.inference.pipeline import FeatureCache, Pipeline
from common.models.serializable import Serializable
from common.tasks.metrics import Predictions, average_predictions
from common.timing import PhaseTimer

ROUND_COUNT = 20
MIN_WEIGHT = 0.15  # a member with less weight has too little effect to refit and store


@dataclass(eq=False)
class WeightedEnsemble(Serializable, tag="weighted_ensemble"):
    """The blend of compare.py: whole pipelines, each with its own preprocessing."""

    pipelines: list[Pipeline]
    weights: np.ndarray  # one per pipeline, summing to 1

    @property
    def primary_pipeline(self) -> Pipeline:
        """The member with the greatest weight, which a report describes."""
        return self.pipelines[self.weights.argmax()]

    def compute_predictions(self, data: Dataset, timer: PhaseTimer) -> Predictions:
        cache: FeatureCache = {}
        members = [pipeline.compute_predictions(data, timer, cache) for pipeline in self.pipelines]
        return average_predictions(members, self.weights)


def choose_weights(
    truth: np.ndarray, out_of_fold: Sequence[Predictions], metric: str | None = None
) -> np.ndarray:
    """Ensemble selection (Caruana et al., 2004): each round adds the model that minimizes the
    average's log loss, squared error, or a `metric` of rmsle or mase. Return each model's
    fraction of the selections, or 0 where that is under MIN_WEIGHT."""
    outputs, selection_counts = stack_outputs(truth, out_of_fold), np.zeros(len(out_of_fold))
    for member_count in range(1, ROUND_COUNT + 1):
        candidates = (selection_counts @ outputs + outputs) / member_count
        losses = compute_row_losses(truth, candidates, out_of_fold[0], metric)
        selection_counts[np.argmin(losses @ out_of_fold[0].w)] += 1
    selection_counts[selection_counts < MIN_WEIGHT * ROUND_COUNT] = 0
    return selection_counts / selection_counts.sum()


def stack_outputs(truth: np.ndarray, members: Sequence[Predictions]) -> np.ndarray:
    """Return a (models, rows) array: each member's probability of the class in `truth`, or its
    predicted value for regression. An ensemble's output is a weighted mean of these."""
    return np.array(
        [
            member.get_label_probabilities(truth) if len(member.classes) else member.values
            for member in members
        ]
    )


def compute_row_losses(
    truth: np.ndarray, outputs: np.ndarray, template: Predictions, metric: str | None
) -> np.ndarray:
    """Return the loss of each of `outputs`. `template` is any prediction of the same rows."""
    if len(template.classes):
        return -np.log(outputs + 1e-15)
    if metric == "mase" and template.mase_weights is not None:
        return template.mase_weights * np.abs(outputs - truth)
    return (np.log1p(outputs) - np.log1p(truth) if metric == "rmsle" else outputs - truth) ** 2
