"""Optimizers, the learning rate schedule, mini-batches, weight averaging and early stopping."""

import math

import numpy as np
import pytest

from common.optim.averaging import RunningAverage
from common.optim.early_stopping import EarlyStopping
from common.optim.optimizers import OPTIMIZERS
from common.optim.training import compute_lr_factor, make_minibatches


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("chunk_size", [2, 100])
def test_optimizers_match_reference_update_rules(monkeypatch, name, chunk_size):
    monkeypatch.setattr("common.optim.optimizers.CHUNK_SIZE", chunk_size)
    w, expected, m, v = np.zeros(5), np.zeros(5), 0, 0
    optimizer, beta2 = OPTIMIZERS[name](w), 0.999 if name == "adam" else 0.9
    for t, g in enumerate(np.random.default_rng(0).normal(size=(20, 5)), 1):
        optimizer.step(g, 0.1)
        m, v = 0.9 * m + 0.1 * g, beta2 * v + (1 - beta2) * g * g
        scale = np.sqrt(v / (1 - beta2**t)) + 1e-8
        expected -= 0.1 * {"sgd": g, "rmsprop": g / scale, "adam": m / (1 - 0.9**t) / scale}[name]
    assert np.allclose(w, expected)


def test_lr_schedule_warms_up_holds_and_decays_to_zero():
    assert np.allclose(
        [compute_lr_factor(step, 100) for step in range(100)], np.arange(100, 0, -1) / 100
    )
    expected = np.interp(np.arange(200), [-1, 9, 100, 200], [0, 1, 1, 0])
    assert np.allclose([compute_lr_factor(step, 200, 9, 0.5) for step in range(200)], expected)


def test_minibatches_cover_each_row_once_in_balanced_sizes(rng):
    first_epoch, second_epoch = (make_minibatches(np.arange(10), 4, rng) for _ in range(2))
    assert list(map(len, first_epoch)) == [4, 3, 3] and sorted(np.concatenate(first_epoch)) == [
        *range(10)
    ]
    assert not np.array_equal(first_epoch[0], second_epoch[0])


def test_running_average_weights_steps_polynomially(rng):
    history, parameters = rng.normal(size=(50, 3)), np.zeros(3)
    running_average = RunningAverage(parameters)
    for parameters[:] in history:
        running_average.update()
    weights = [math.prod(range(step, step + 7)) for step in range(1, 51)]
    assert np.allclose(running_average.values, np.average(history, axis=0, weights=weights))


def test_early_stopping_keeps_best_parameters_and_stops_at_stop_step():
    early_stopping = EarlyStopping(np.zeros(1), initial_loss=101)
    stop_step = next(
        step
        for step in range(999)
        if early_stopping.should_stop(1 + abs(step - 100), np.full(1, step), step)
    )
    assert (stop_step, early_stopping.best_parameters[0]) == (230, 100)
