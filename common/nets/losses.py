"""Loss functions. Each takes outputs and targets of shape (rows, outputs), and returns the per-row
loss and its gradient with respect to the outputs. The caller weights and averages them."""

from collections.abc import Callable

import numpy as np

from common.nets.activations import sigmoid

Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def one_hot(labels: np.ndarray, class_count: int) -> np.ndarray:
    indicators = np.zeros((len(labels), class_count), np.float32)
    indicators[np.arange(len(labels)), labels] = 1
    return indicators


def compute_row_dot_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def compute_row_maxima(z: np.ndarray) -> np.ndarray:
    """Return the maximum of each row of z. On short row-major rows, argmax is much faster."""
    return z.max(axis=1) if z.flags.f_contiguous else z[np.arange(len(z)), z.argmax(axis=1)]


def softmax(z: np.ndarray) -> np.ndarray:
    """Return e^z / sum e^z per row. Subtracting the row maximum first prevents overflow."""
    p = np.exp(z - compute_row_maxima(z)[:, None])
    p /= (p @ np.ones(z.shape[1], p.dtype))[:, None]  # on short rows, much faster than sum
    return p


def softplus(z: np.ndarray) -> np.ndarray:
    """Return log(1 + e^z), without overflow."""
    return np.maximum(z, 0) + np.log(1 + np.exp(-np.abs(z)))


def softmax_cross_entropy(z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return L = -sum t log p with p = softmax(z), and dL/dz = p - t."""
    p, max_indices = softmax(z), (np.arange(len(z)), z.argmax(axis=1))
    logsumexp = z[max_indices] - np.log(p[max_indices])  # the largest p cannot underflow
    return logsumexp - compute_row_dot_products(t, z), np.subtract(p, t, out=p)


def sigmoid_cross_entropy(z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return L = -sum t log p + (1 - t) log(1 - p) = sum softplus(z) - t z with p = sigmoid(z), and
    dL/dz = p - t."""
    p = sigmoid(z)
    losses = np.maximum(z, 0)
    losses -= np.log(np.maximum(p, 1 - p))  # now softplus(z), with no second exponential
    losses -= t * z
    return losses.sum(axis=1), np.subtract(p, t, out=p)


def squared_error(y: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return L = |y - t|^2 / 2, and dL/dy = y - t."""
    error = y - t
    return compute_row_dot_products(error, error) / 2, error


def sigmoid_squared_error(z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared error of p = sigmoid(z), and dL/dz. The factor p (1 - p) makes the
    gradient vanish for a saturated output, even an incorrect one."""
    p = sigmoid(z)
    losses, grad = squared_error(p, t)
    return losses, grad * p * (1 - p)


def softmax_squared_error(z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared error of p = softmax(z), and dL/dz by the Jacobian diag(p) - p p'."""
    p = softmax(z)
    losses, grad = squared_error(p, t)
    return losses, p * (grad - compute_row_dot_products(grad, p)[:, None])


def encode_class_targets(labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return one-hot targets; for two classes, only the column of the second class."""
    return one_hot(labels, class_count)[:, 1 if class_count == 2 else 0 :].copy()


def expand_binary_logits(z: np.ndarray) -> np.ndarray:
    """Prepend a zero column to a single logit column: softmax(0, z)[1] equals sigmoid(z)."""
    return np.hstack([np.zeros_like(z), z]) if z.shape[1] == 1 else z


def compute_accuracy(z: np.ndarray, t: np.ndarray) -> float:
    """Return the fraction of rows whose label, the entry of t above 0.5, has the largest z."""
    if z.shape[1] == 1:
        is_correct = (z > 0) == (t > 0.5)
    else:
        is_maximum = z == compute_row_maxima(z)[:, None]
        is_correct = is_maximum & (t > 0.5)
        if np.count_nonzero(is_maximum) > len(z):  # as in `predict`, a tie goes to the first class
            is_correct = z.argmax(axis=1) == t.argmax(axis=1)
    return np.count_nonzero(is_correct) / len(z)
