"""Solvers for positive definite systems. Cholesky factorisation overwrites the input matrix."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from common.errors import InputError
from common.parallel.threads import limit_blas_threads


@contextmanager
def handle_singular_matrix(message: str) -> Iterator[None]:
    """Convert LinAlgError to InputError(`message`). The block runs with floating-point warnings
    disabled and BLAS threads limited."""
    try:
        with np.errstate(all="ignore"), limit_blas_threads(with_scipy=True):
            yield
    except np.linalg.LinAlgError:
        raise InputError(message) from None


def solve_positive_definite(H: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Return H^-1 rhs, overwriting H."""
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(H.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, rhs.astype(H.dtype), check_finite=False).astype(float)


def solve_semidefinite(H: np.ndarray, rhs: np.ndarray, epsilon: float) -> np.ndarray:
    """Return H^-1 rhs, for an H that may be singular and whose entries have relative error
    `epsilon`. The diagonal jitter first assumes independent errors and, if the factorisation
    fails, fully correlated errors, as for duplicate rows."""
    try:
        jitter = 2 * len(H) ** 0.5 * epsilon * H.diagonal()
        return solve_positive_definite(add_to_diagonal(H.copy(), jitter), rhs)
    except np.linalg.LinAlgError:
        return solve_positive_definite(add_to_diagonal(H, 10 * epsilon * H.trace()), rhs)


def compute_inverse_root(H: np.ndarray) -> np.ndarray:
    """Return R such that R' R = H^-1, overwriting H."""
    from scipy.linalg import cholesky, get_lapack_funcs

    factor = cholesky(H.T, lower=True, overwrite_a=True, check_finite=False)
    return get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)[0]


def add_to_diagonal(K: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Add `ridge` to the diagonal of K in place, and return K."""
    K[np.diag_indices_from(K)] += ridge
    return K
