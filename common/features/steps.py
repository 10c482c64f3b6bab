"""The interface between a Preprocessor and the transformers that it chains."""

from collections.abc import Sequence

from common.arrays.sparse import Matrix
from common.data.dataset import Dataset
from common.data.schema import Column, NumberColumn
from common.models.estimator import Transformer


class Step(Transformer):
    """A transformer that names its output columns and declares whether it leaks the target."""

    @property
    def leaks_target(self) -> bool:
        """Return True if a training row's output depends materially on that row's target."""
        return False

    def transform_to_matrix(self, X: Matrix) -> Matrix:
        """Return `transform(X)` as a matrix, whichever output scikit-learn is configured for."""
        return self.transform(X)

    def fit_transform_dataset(self, X: Matrix, data: Dataset) -> Matrix:
        """Fit to X and transform it. `data` holds the targets and weights of the rows of X."""
        return self.fit(X, data.y).transform_to_matrix(X)

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        """Return the output columns for the input `columns`. By default they are unchanged."""
        return columns


def fit_steps(steps: Sequence[Step], X: Matrix, data: Dataset) -> Matrix:
    """Fit each step to the output of the previous one, and return the last output."""
    for step in steps:
        X = step.fit_transform_dataset(X, data)
    return X


def apply_steps(steps: Sequence[Step], X: Matrix) -> Matrix:
    """Return X transformed by each of the fitted `steps` in order."""
    for step in steps:
        X = step.transform_to_matrix(X)
    return X


def propagate_columns(steps: Sequence[Step], columns: list[Column]) -> list[Column]:
    """Return the output columns of the fitted `steps` for the input `columns`."""
    for step in steps:
        columns = step.get_output_columns(columns)
    return columns


def make_prefixed_columns(prefix: str, column_count: int) -> list[Column]:
    """Return `column_count` numeric columns named `prefix` plus a 1-based index, such as pca1."""
    return [NumberColumn(f"{prefix}{j + 1}") for j in range(column_count)]
