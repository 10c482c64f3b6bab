"""Check backpropagation against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from common.errors import InputError
from common.nets.network import Network
from common.optim.training import Metrics

TOLERANCE = 1e-4  # correct gradients have errors of about 1e-8; incorrect ones 1e-2 or more
STEP_SIZES = (1e-6, 1e-8)  # the first may cross a ReLU's kink; the second has more rounding error
ENTRIES_PER_ARRAY = 40  # entries checked in each W and each b


def copy_as_float64(network: Network, rng: np.random.Generator) -> Network:
    """Return a float64 copy of `network`, precise enough for finite differences. The parameters are
    perturbed so that no ReLU input is exactly 0, where it is not differentiable."""
    perturbation = rng.normal(0, 0.01, len(network.parameters))
    return Network(network.specs, network.parameters + perturbation)


def compute_gradient_errors(
    network: Network, backpropagate: Callable[[], float], rng: np.random.Generator
) -> list[float]:
    """Return each layer's relative error against central differences, (L(w + h) - L(w - h)) / 2h.

    `backpropagate` returns the loss and fills `network.gradients`. It must draw the same random
    numbers on every call.
    """
    backpropagate()
    analytic_gradient, parameters = network.gradients.copy(), network.parameters

    def compute_central_difference(i: int, h: float) -> float:
        w = parameters[i]
        parameters[i] = w + h
        loss_plus = backpropagate()
        parameters[i] = w - h
        loss_minus = backpropagate()
        parameters[i] = w
        return (loss_plus - loss_minus) / (2 * h)

    errors = []
    for layer_indices in network.split(np.arange(len(parameters))):
        indices = np.concatenate(
            [rng.permutation(array.ravel())[:ENTRIES_PER_ARRAY] for array in layer_indices]
        )
        estimates = np.array(
            [[compute_central_difference(i, h) for i in indices] for h in STEP_SIZES]
        )
        numeric_gradient = (
            np.abs(estimates - analytic_gradient[indices]).argmin(axis=0).choose(estimates)
        )
        # The 1e-4 minimum prevents rounding noise in a vanishing gradient from failing the check.
        norm = max(
            float(np.linalg.norm(numeric_gradient) + np.linalg.norm(analytic_gradient[indices])),
            1e-4,
        )
        errors.append(float(np.linalg.norm(numeric_gradient - analytic_gradient[indices]) / norm))
    return errors


def check_gradients(
    network: Network, backpropagate: Callable[..., Metrics], batch: Sequence[Any], seed: int
) -> list[float]:
    """Return each layer's relative gradient error on `batch`, using a float64 copy of `network`.
    Raise InputError if any exceeds TOLERANCE."""
    rng = np.random.default_rng(seed)
    network64 = copy_as_float64(network, rng)
    errors = compute_gradient_errors(
        network64,
        lambda: backpropagate(network64, *batch, np.random.default_rng(seed))["loss"],
        rng,
    )
    if not all(error <= TOLERANCE for error in errors):
        details = ", ".join(
            f"layer {layer_index + 1}: {error:.1e}" for layer_index, error in enumerate(errors)
        )
        raise InputError(f"gradient check failed: relative errors above {TOLERANCE} ({details})")
    return errors
