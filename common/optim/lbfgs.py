"""L-BFGS: a quasi-Newton step from a stale or approximate Hessian H.

A step s that changes the gradient by y gives the secant condition H^-1 y = s. L-BFGS starts from an
initial approximation of H^-1, and corrects it to satisfy the latest such pairs (s, y). The two-loop
recursion then computes H^-1 g.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

Solve = Callable[[np.ndarray], np.ndarray]  # maps g to H^-1 g

HISTORY_SIZE = 20


class LBFGS:
    def __init__(self, preconditioner: Solve) -> None:
        self.preconditioner = preconditioner
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=HISTORY_SIZE)

    def update(self, s: np.ndarray, y: np.ndarray) -> None:
        if (curvature := float(np.vdot(s, y))) > 0:
            self.pairs.append((s, y, curvature))

    def multiply(self, g: np.ndarray) -> np.ndarray:
        """Return H^-1 g by the two-loop recursion: remove the components of g that the pairs
        explain, precondition the residual, and add the pairs' corrections."""
        residual, alphas = g.copy(), []
        for s, y, curvature in reversed(self.pairs):
            alphas.append(np.vdot(s, residual) / curvature)
            residual -= alphas[-1] * y
        step = self.preconditioner(residual)
        if self.pairs:  # scale the preconditioner to fit the latest pair
            _, y, curvature = self.pairs[-1]
            step *= curvature / np.vdot(y, self.preconditioner(y))
        for (s, y, curvature), alpha in zip(self.pairs, reversed(alphas)):
            step += (alpha - np.vdot(y, step) / curvature) * s
        return step
