"""Training loop utilities: mini-batches, the learning-rate schedule and the training log."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from common.console import show_progress
from common.errors import DivergenceError
from common.parallel.threads import limit_blas_threads, make_slices

Metrics = dict[str, float]
History = dict[str, list[float]]  # "epoch", and each metric's mean since the previous point

STEPS_PER_POINT = 50


def make_minibatches(
    row_indices: np.ndarray, batch_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return one epoch of shuffled `row_indices`, in near-equal batches of at most `batch_size`. A
    small final batch would apply a full step to a noisy gradient."""
    return np.array_split(rng.permutation(row_indices), math.ceil(len(row_indices) / batch_size))


def compute_lr_factor(
    step: int, step_count: int, warmup_steps: int = 0, decay_fraction: float = 1.0
) -> float:
    """Return the learning-rate multiplier at `step`. It rises linearly from zero over
    `warmup_steps`, and falls linearly to zero over the last `decay_fraction` of `step_count`."""
    warmup_factor = (step + 1) / (warmup_steps + 1)
    decay_factor = (step_count - step) / (decay_fraction * step_count)
    return min(1.0, warmup_factor, decay_factor)


@dataclass
class TrainingLog:
    advance_progress: Callable[..., None]
    step: int = 0
    epoch: int = 0
    history: History = field(default_factory=lambda: {"epoch": []})
    step_metrics: list[Metrics] = field(default_factory=list)  # for the current epoch

    def record_metrics(self, metrics: Metrics) -> None:
        self.step += 1
        self.step_metrics.append(metrics)
        self.advance_progress(**metrics)
        if not math.isfinite(sum(metrics.values())):
            raise DivergenceError

    def end_epoch(self) -> None:
        for window in make_slices(len(self.step_metrics), STEPS_PER_POINT):
            records = self.step_metrics[window]
            means = {
                name: sum(float(record[name]) for record in records) / len(records)
                for name in records[0]
            }
            append_metrics(self.history, self.epoch + window.stop / len(self.step_metrics), means)
        self.epoch, self.step_metrics = self.epoch + 1, []


def append_metrics(history: History, epoch: float, metrics: Metrics) -> None:
    for name, value in ({"epoch": epoch} | metrics).items():
        history.setdefault(name, []).append(float(value))


@contextmanager
def log_training(step_count: int | None, *parameters: np.ndarray) -> Iterator[TrainingLog]:
    """Yield a TrainingLog with a progress bar. Raise DivergenceError if a recorded metric is not
    finite or `parameters` overflow."""
    with (
        show_progress(step_count, "batch") as advance_progress,
        np.errstate(all="ignore"),
        limit_blas_threads(),
    ):
        yield TrainingLog(advance_progress)
    check_not_diverged(*parameters)


@np.errstate(all="ignore")
def check_not_diverged(*parameters: np.ndarray) -> None:
    """Raise DivergenceError if a squared norm overflows float32, the dtype of predictions."""
    if not all(np.vdot(values, values) < 1e38 for values in parameters):
        raise DivergenceError
