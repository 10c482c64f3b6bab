"""Calibration: convert a model's estimates u to probabilities p that match observed frequencies.

    p = softmax(a1 log(u + 0.01) + a2 u + a3 arcsinh(log(u) / 10) + c log(prior) - log(w))

The basis functions increase with u, and no a is negative, so a higher estimate never gets a lower
probability. The first nearly preserves calibrated estimates; the second handles scores below 0
or above 1; the third separates 1e-5 from 1e-50. Dividing by w removes the class weights.

The four coefficients minimize the log loss of out-of-fold estimates. A normal prior centered on
(1, 0, 0, 0) regularizes them on small samples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.models.serializable import Serializable
from common.nets.losses import softmax
from common.parallel.threads import choose_block_rows, map_rows

PRIOR_MEAN = np.array([1, 1e-3, 1e-3, 0])
LOWER_BOUNDS = np.array([1e-3, 1e-3, 1e-3, -np.inf])  # above zero, so that no two estimates tie


@dataclass(eq=False)
class Calibrator(Serializable, tag="calibrator"):
    bias: np.ndarray  # (classes,) c log(prior) - log(w)
    a: np.ndarray | None = None  # None if u needs no calibration: log(u) replaces the basis

    def __call__(self, u: np.ndarray) -> np.ndarray:
        def calibrate_block(u: np.ndarray) -> np.ndarray:
            logits = (
                compute_clipped_log(u)
                if self.a is None
                else np.tensordot(self.a, compute_basis(u), 1)
            )
            return softmax(logits + self.bias).astype(u.dtype)

        return map_rows(calibrate_block, u, choose_block_rows(u) // 8)

    def fit(self, u: np.ndarray, y: np.ndarray, w: np.ndarray, prior: np.ndarray) -> Self:
        """Return the calibrator that Newton's method fits to out-of-fold estimates `u`, with class
        indices `y`, row weights `w` and class frequencies `prior`."""
        terms = np.array([*compute_basis(u), np.broadcast_to(compute_clipped_log(prior), u.shape)])
        label_indices = np.arange(len(y)), y

        def compute_loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            p = softmax(np.tensordot(theta, terms, 1) + self.bias)
            return -w @ compute_clipped_log(p[label_indices]) + np.sum(
                (theta - PRIOR_MEAN) ** 2
            ) / 2, p

        theta, (loss, p) = PRIOR_MEAN, compute_loss(PRIOR_MEAN)
        for _ in range(50):
            centered_terms = terms - np.einsum("jik,ik->ji", terms, p)[:, :, None]
            gradient = theta - PRIOR_MEAN - centered_terms[:, *label_indices] @ w
            hessian = np.eye(4) + np.tensordot(
                centered_terms * (p * w[:, None]), centered_terms, ([1, 2], [1, 2])
            )
            is_free, step = (theta > LOWER_BOUNDS) | (gradient < 0), np.zeros(4)
            step[is_free] = -np.linalg.solve(hessian[np.ix_(is_free, is_free)], gradient[is_free])
            if -gradient @ step < 1e-5 * loss + 1e-3:
                break
            for step_size in 0.5 ** np.arange(20):
                candidate = np.maximum(theta + step_size * step, LOWER_BOUNDS)
                if (candidate_fit := compute_loss(candidate))[0] < loss:
                    theta, (loss, p) = candidate, candidate_fit
                    break
        return type(self)(self.bias + theta[3] * compute_clipped_log(prior), theta[:3])


def compute_basis(u: np.ndarray) -> np.ndarray:
    """Return the three basis functions of `u`, with shape (3, rows, classes)."""
    u = u.astype(float)
    return np.array([np.log(np.maximum(u, 0) + 0.01), u, np.arcsinh(compute_clipped_log(u) / 10)])


def compute_clipped_log(u: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(u, 1e-300, dtype=float))
