"""A data frame's column or index level, with its declared type."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from common.arrays.frames import LIST_TYPES

UNSUPPORTED_TYPES = {
    "lists that are not numbers of one length": LIST_TYPES | set | frozenset,
    "structs": Mapping,
    "bytes": bytes | bytearray,
}


@dataclass
class Field:
    name: str  # "" if unnamed
    values: np.ndarray
    is_categorical: bool = False
    is_string: bool = False
    period_starts: np.ndarray | None = None  # if the values are pandas Periods

    def describe_unsupported_type(self) -> str | None:
        """Return the key in UNSUPPORTED_TYPES that matches a cell's type, or None."""
        cell_types = set(map(type, self.values)) if self.values.dtype == object else set()
        for description, unsupported_type in UNSUPPORTED_TYPES.items():
            if any(issubclass(cell_type, unsupported_type) for cell_type in cell_types):
                return description
        return None
