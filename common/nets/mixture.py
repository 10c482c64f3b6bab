"""A Gaussian mixture model, fitted by expectation-maximisation (EM)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.models.serializable import Serializable
from common.nets.losses import softmax

EM_ITERATIONS = 12
MAX_COMPONENTS = 15
MAX_MIXTURE_SAMPLES = 3000  # callers subsample to this many rows before `fit`


@dataclass(eq=False)
class GaussianMixture(Serializable, tag="mixture"):
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, dims)
    covariance_roots: np.ndarray  # (components, dims, dims) symmetric square roots

    @classmethod
    def fit(cls, x: np.ndarray, added_variance: np.ndarray, rng: np.random.Generator) -> Self:
        """Fit a mixture to the rows of x, with one component per 10 * x.shape[1] rows.

        `added_variance` is added to each covariance's diagonal, so that no component collapses onto
        a single point.
        """
        component_count = int(np.clip(len(x) // (10 * x.shape[1]), 1, MAX_COMPONENTS))
        initial_means = x[rng.choice(len(x), component_count, replace=False)]
        # (points, components)
        responsibilities = softmax(x @ initial_means.T - (initial_means**2).sum(axis=1) / 2)
        for _ in range(EM_ITERATIONS if component_count > 1 else 1):
            # M-step: fit each component to the points, weighted by their responsibilities.
            smoothed_responsibilities = responsibilities + 1e-9
            weights = (smoothed_responsibilities / smoothed_responsibilities.sum(axis=0)).astype(
                x.dtype
            )
            means = weights.T @ x
            deviations = x - means[:, None]  # (components, points, dims)
            covariances = (deviations * weights.T[:, :, None]).transpose(0, 2, 1) @ deviations
            variances, eigenvectors = np.linalg.eigh(
                covariances + np.diag(added_variance.astype(float))
            )
            variances = np.maximum(variances, 1e-12)
            priors = responsibilities.mean(axis=0) + 1e-12
            # E-step: update the responsibilities by Bayes' rule.
            whitened_deviations = deviations @ (eigenvectors / np.sqrt(variances[:, None])).astype(
                x.dtype
            )
            squared_distances = np.einsum("kij,kij->ik", whitened_deviations, whitened_deviations)
            log_determinants = np.log(variances).sum(axis=1)
            responsibilities = softmax(np.log(priors) - (squared_distances + log_determinants) / 2)
        # The symmetric root rotates a sample least, so one z gives a similar style in every class.
        roots = eigenvectors * np.sqrt(variances)[:, None] @ eigenvectors.transpose(0, 2, 1)
        return cls(priors, means, roots)

    def sample(self, z: np.ndarray) -> np.ndarray:
        """Map standard normal samples z to samples of the mixture. The low-order digits of z[:, 0]
        are effectively uniform, and select the component."""
        component_indices = np.searchsorted(
            self.weights.cumsum()[:-1], 1000 * z[:, 0].astype(float) % 1
        )
        latents = np.empty_like(z)
        for k in np.unique(component_indices):
            latents[component_indices == k] = (
                self.means[k] + z[component_indices == k] @ self.covariance_roots[k]
            )
        return latents
