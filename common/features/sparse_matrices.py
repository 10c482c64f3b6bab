"""The preprocessor for sparse input, such as a libsvm file."""

from dataclasses import dataclass

from common.arrays.sparse import Matrix, make_csr
from common.data.dataset import Dataset
from common.features.pipeline import Preprocessor
from common.features.sparse_columns import SparseScaler, make_selector
from common.features.steps import apply_steps, fit_steps


@dataclass(eq=False)
class SparsePreprocessor(Preprocessor, tag="sparse_preprocessor"):
    """Scale a sparse matrix, and select a subset of its columns if the output must be dense."""

    def _fit_extract_features(self, data: Dataset, seed: int) -> Matrix:
        self.steps_ = [SparseScaler()] if self.is_encoded else []
        if not self.allows_sparse_output:
            self.steps_.append(make_selector(self.schema.task, data.row_count))
        return fit_steps(self.steps_, make_csr(data.X), data)

    def _extract_features(self, data: Dataset) -> Matrix:
        return apply_steps(self.steps_, make_csr(data.X))
