"""Detect and report new rows that are outside the training distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.schema import DateColumn, NumberColumn
from common.data.tables.cells import quote
from common.data.tables.column_types import MIN_INFERENCE_ROWS
from common.features.clipping import extend_range
from common.models.serializable import Serializable

MAX_NOTICES = 10


@dataclass(eq=False)
class TrainingProfile(Serializable, tag="profile"):
    """The range and missing fraction of each training column. All pixels of images count as one
    column."""

    low: np.ndarray
    high: np.ndarray
    missing_fraction: np.ndarray

    @classmethod
    def fit(cls, data: Dataset) -> Self | None:
        if data.schema.is_sparse:
            return None
        X = data.X.reshape(-1, 1) if data.schema.image_shape else data.X
        missing_fractions = (
            np.isnan(X).mean(axis=0) if X.dtype.kind == "f" else np.zeros(X.shape[1])
        )
        return cls(
            np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float), missing_fractions
        )

    def report_drift(self, data: Dataset) -> None:
        if not data.row_count:
            return
        if data.schema.image_shape:
            self.report_image_drift(data.X)
            return
        X, messages = data.X, []
        is_missing = np.isnan(X)
        with np.errstate(over="ignore"):
            low, high = extend_range(self.low, self.high)
            # Also flag values under a tenth of a positive minimum, which suggest a change of units.
            low = np.where(self.low > 0, np.maximum(low, self.low / 10), low)
        is_out_of_range = ((low > X) | (high < X)) & (
            self.high > self.low
        )  # a constant column is unused
        for j in np.flatnonzero((is_missing | is_out_of_range).any(axis=0)).tolist():
            column = data.schema.columns[j]
            is_missing_cell = is_missing[:, j] & ~data.unseen.get(j, np.False_)
            is_mostly_missing = is_missing[:, j].mean() > max(0.5, 0.4 + self.missing_fraction[j])
            if is_missing_cell.any() and (
                not self.missing_fraction[j]
                or (is_mostly_missing and data.row_count >= MIN_INFERENCE_ROWS)
            ):
                training_fraction_text = (
                    f"{self.missing_fraction[j]:.0%}" if self.missing_fraction[j] else "none"
                )
                messages.append(
                    f"{quote(column.name)} is missing in {_describe_rows(is_missing_cell, data)}, "
                    f"against {training_fraction_text} in training"
                )
            if is_out_of_range[:, j].any() and isinstance(column, NumberColumn | DateColumn):
                range_text = f"; the range was {self.low[j]:.6g} to {self.high[j]:.6g}"
                messages.append(
                    f"{quote(column.name)} is far outside its training range in "
                    f"{_describe_rows(is_out_of_range[:, j], data)}"
                    f"{range_text if isinstance(column, NumberColumn) else ''}"
                )
        if X.shape[1] > 1 and (is_empty := is_missing.all(axis=1)).any():
            emit_notice(f"every column is missing or unknown in {_describe_rows(is_empty, data)}")
        for message in messages[:MAX_NOTICES]:
            emit_notice(f"column {message}")
        if len(messages) > MAX_NOTICES:
            emit_notice(f"{len(messages) - MAX_NOTICES:,} more differences from the training data")

    def report_image_drift(self, X: np.ndarray) -> None:
        low, high = self.low[0], self.high[0]
        image_minima, image_maxima = X.min(axis=1).astype(float), X.max(axis=1).astype(float)
        is_out_of_range = (image_maxima > 2 * high - low) | (image_minima < low - (high - low) / 4)
        is_low_contrast = image_maxima - image_minima < (high - low) / 20
        if (outlier_count := np.count_nonzero(is_out_of_range | is_low_contrast)) > len(X) / 2:
            emit_notice(
                f"{outlier_count:,} of {len(X):,} images differ in scale from training: "
                f"their pixels range from {image_minima.min():.6g} to {image_maxima.max():.6g}, "
                f"and the training pixels from {low:.6g} to {high:.6g}"
            )


def _describe_rows(mask: np.ndarray, data: Dataset) -> str:
    """Return the count of the masked rows and the first few row numbers, as in `scored`."""
    row_numbers = 1 + (
        np.flatnonzero(mask) if data.file_row_indices is None else data.file_row_indices[mask]
    )
    number_text = ", ".join(map(str, row_numbers[:5])) + ", ..." * (len(row_numbers) > 5)
    return f"{len(row_numbers):,} of {data.row_count:,} rows (row {number_text})"
