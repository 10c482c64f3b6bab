"""Concatenate thousands of image features, and compress them to a few hundred principal components.

Their covariance matrix would take too long to decompose, so the components come from one step of
subspace iteration. For the centred features F, and a sample Q of its rows as columns:

    Q = an orthonormal basis of F' F Q       which nearly spans the leading components
    V diag(s) V' = the covariance of F Q     so that the components are Q V, with variances s

Each is divided by (s + floor)^(1/4). That is half-way to whitening, so that distances also reflect
the minor components. The floor keeps a small sample's noise from being amplified.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from common.data.dataset import Dataset
from common.data.schema import Column
from common.features.steps import Step, make_prefixed_columns
from common.models.params import Count, Seed
from common.models.serializable import learned
from common.parallel.threads import map_rows

COMPONENT_COUNT, OVERSAMPLING = 400, 20
SAMPLE_ROWS = 10_000
ROWS_PER_COMPONENT = 25  # the floor is the variance of component row_count // ROWS_PER_COMPONENT
BLOCK_ROWS = 250


@dataclass(eq=False)
class CompressedUnion(Step, tag="compressed_union"):
    """The principal components of the concatenated outputs of `extractors`. Each extractor after
    the first is scaled to half of the first one's total variance."""

    takes_missing: ClassVar[bool] = True

    extractors: list[Step] = field(default_factory=list)
    component_count: Count = COMPONENT_COUNT  # components beyond the sample's rank are zeros
    seed: Seed = 0

    mean_: np.ndarray = learned()
    components_: np.ndarray = learned()  # (features, components), including every scale

    def fit_transform_dataset(self, X: np.ndarray, data: Dataset) -> np.ndarray:
        X = self.training_rows(X)
        order = np.random.default_rng(self.seed).permutation(len(X))
        sample_indices, remaining_indices = order[:SAMPLE_ROWS], order[SAMPLE_ROWS:]
        blocks = [extractor.fit(X).transform(X[sample_indices]) for extractor in self.extractors]
        self.mean_ = np.concatenate([block.mean(axis=0) for block in blocks])
        variances = np.array([block[:1000].var(axis=0).sum() + 1e-12 for block in blocks])
        weights = np.sqrt(np.append(1, variances[0] / variances[1:] / 2), dtype=np.float32)
        scales = weights.repeat([block.shape[1] for block in blocks])
        F = np.hstack(blocks)
        del blocks
        F -= self.mean_
        F *= scales

        components, Z_sample = compute_components(F, self.component_count)
        self.components_ = scales[:, None] * components
        Z = np.empty((len(X), self.component_count), np.float32)
        Z[sample_indices] = Z_sample
        if len(remaining_indices):
            Z[remaining_indices] = map_rows(
                lambda row_indices: self._project_features(X[row_indices]),
                remaining_indices,
                BLOCK_ROWS,
            )
        return Z

    def transform(self, X: ArrayLike) -> np.ndarray:
        return map_rows(self._project_features, self.new_rows(X), BLOCK_ROWS)

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        return make_prefixed_columns("component", self.component_count)

    def _project_features(self, x: np.ndarray) -> np.ndarray:
        F = np.hstack([extractor.transform(x) for extractor in self.extractors])
        return (F - self.mean_) @ self.components_


def compute_components(F: np.ndarray, component_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `component_count` scaled components of the centred, shuffled F, and its projection."""
    Q = F[: component_count + OVERSAMPLING].T
    FQ = map_rows(lambda f: f @ Q, F, BLOCK_ROWS)
    Q = _orthonormalize_columns(map_rows(lambda columns: columns @ FQ, F.T, BLOCK_ROWS))
    FQ = map_rows(lambda f: f @ Q, F, BLOCK_ROWS)
    s, V = np.linalg.eigh((FQ.T @ FQ).astype(float) / len(F))
    rank = min(component_count, (len(F) + 1) // 2)  # with few rows, later components are noise
    s, V = s[::-1][:rank].clip(0), V[:, ::-1][:, :rank]
    floor = s[: len(F) // ROWS_PER_COMPONENT + 1].min(initial=np.inf) + 1e-12
    V = np.pad(V / (s + floor) ** 0.25, [(0, 0), (0, component_count - len(s))]).astype(np.float32)
    return Q @ V, FQ @ V


def _orthonormalize_columns(Q: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of Q's columns, without directions that are rounding error."""
    Q = Q.astype(float)
    s, V = np.linalg.eigh(Q.T @ Q)
    is_nonzero = s > 1e-12 * s[-1]
    return (Q @ (V[:, is_nonzero] / np.sqrt(s[is_nonzero]))).astype(np.float32)
