"""Measure the fit time, predict time and accuracy of a model and its peer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.inputs import Split
from benchmarks.peers import choose_thread_count, fit_on_threads, time_call

# No new round starts once the peer's fits have taken this many seconds in total.
PEER_TIME_BUDGET = 3


@dataclass
class Measurement:
    fit_seconds: float
    predict_seconds: float
    accuracy: float

    @staticmethod
    def aggregate_runs(runs: list["Measurement"]) -> "Measurement":
        fit_seconds, predict_seconds, accuracies = np.array(
            [list(vars(run).values()) for run in runs]
        ).T
        return Measurement(np.median(fit_seconds), np.median(predict_seconds), accuracies.mean())

    @staticmethod
    def from_fitted(model: Any, fit_seconds: float, data: Split) -> "Measurement":
        if hasattr(model, "transform"):
            return Measurement(fit_seconds, np.nan, np.nan)
        predictions, predict_seconds = time_call(model.predict, data.X_test)
        return Measurement(fit_seconds, predict_seconds, np.mean(predictions == data.y_test))


def measure_model(model: Any, data: Split) -> Measurement:
    return Measurement.from_fitted(model, time_call(model.fit, data.X, data.y)[1], data)


def measure_model_and_peer(
    make_model: Callable[..., Any], make_peer: Callable[[Any], Any], splits: list[Split]
) -> tuple[Measurement, Measurement]:
    """Time the model and its peer alternately, with a new seed for each split."""
    results, peer_results, thread_count = [], [], 0
    for seed, data in enumerate(splits):
        results.append(measure_model(model := make_model(seed=seed), data))
        peer = make_peer(model)
        if thread_count:
            seconds = fit_on_threads(peer, data.X, data.y, thread_count)
        else:
            thread_count, seconds = choose_thread_count(peer, data.X, data.y)
        if hasattr(peer, "n_estimators"):
            peer.n_jobs = thread_count
        with threadpool_limits(thread_count):
            peer_results.append(Measurement.from_fitted(peer, seconds, data))
        if sum(run.fit_seconds for run in peer_results) > PEER_TIME_BUDGET:
            break
    return Measurement.aggregate_runs(results), Measurement.aggregate_runs(peer_results)
