"""The schema of the training data, saved with a model so that new files are parsed the same way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from common.data.series.index import SeriesIndex
from common.models.serializable import Serializable
from common.tasks.task import CLASSIFICATION, REGRESSION, Task


@dataclass
class Column(Serializable):
    """One column of X. Each type of column is a subclass."""

    name: str


@dataclass
class NumberColumn(Column, tag="number_column"):
    unit: str = ""  # the suffix of each number, such as kg
    categories: list[float] | None = None  # sorted values, if the column is also a series id


@dataclass(kw_only=True)
class TermColumn(NumberColumn):
    """A feature that counts or weights one term of a text column. It is never stored."""

    text_name: str
    term: str


@dataclass
class CategoryColumn(Column, tag="category_column"):
    values: list[str]  # X stores indices into this list

    @cached_property
    def code_by_value(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}


@dataclass
class DateColumn(Column, tag="date_column"):
    """A date column, stored in X as seconds since 1970."""

    order: str | None = None  # day/month/year order, if the training file determined it
    first_year: int = 1950  # start of the 100-year window for two-digit years
    # Dates outside these bounds, such as 9999-12-31, are placeholders for missing values.
    lower_bound: float = -3e10  # about the year 1000
    upper_bound: float = 1.7e10  # about 2500
    period_format: str | None = None  # if the cells name periods, such as quarters

    def is_in_range(self, seconds: np.ndarray) -> np.ndarray:
        return (seconds > self.lower_bound) & (seconds < self.upper_bound)


@dataclass
class TextColumn(Column, tag="text_column"):
    """A free-text column, stored in X as indices into its corpus in `Dataset.texts`."""


@dataclass
class Schema(Serializable, tag="schema"):
    columns: list[Column]
    image_shape: tuple[int, ...] | None = None  # (height, width) or (height, width, channels)
    is_table: bool = False  # read from delimited or libsvm text
    classes: list[str] | list[int] | None = None  # the labels; None for regression
    label_type: str | None = None  # the labels' dtype in a frame or .npz file; None for text files
    # The training table's format, reused for new files that are too short to infer it from.
    file_columns: list[str] | None = None  # including unused columns; None if not a table
    target: str | None = None
    target_unit: str = ""  # the suffix of a numeric target, such as kg
    weight: str | None = None
    header: bool = False
    decimal: str | None = None
    case: str | None = None
    first_index: int = 1  # the index of a libsvm file's first column
    na_values: tuple[str, ...] = ()  # missing-value markers that replace the defaults
    is_sparse: bool = False
    white_level: float | None = None  # the pixel value of white in the training images
    background: int = 255  # the grey level that transparent images are composited onto
    has_high_bit_depth: bool = False  # images deeper than 8 bits are not quantized to uint8
    is_mnist: bool = False  # the built-in MNIST data set
    series_index: SeriesIndex | None = None  # if the rows are regression series on a regular grid

    @property
    def task(self) -> Task:
        return REGRESSION if self.classes is None else CLASSIFICATION

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def categories(self) -> list[list[str] | None]:
        return [
            column.values if isinstance(column, CategoryColumn) else None for column in self.columns
        ]

    @property
    def categorical(self) -> tuple[int, ...]:
        return find_column_indices(self.columns, CategoryColumn)

    @property
    def has_named_features(self) -> bool:
        """Whether each column is individually meaningful, unlike pixels or sparse features."""
        return not self.image_shape and not self.is_sparse

    @property
    def is_all_numeric(self) -> bool:
        return all(isinstance(column, NumberColumn) for column in self.columns)


def find_column_indices(columns: list[Column], column_type: type[Column]) -> tuple[int, ...]:
    return tuple(j for j, column in enumerate(columns) if isinstance(column, column_type))


def make_numbered_columns(column_count: int, first_index: int = 0) -> list[Column]:
    return [NumberColumn(f"column {j + first_index}") for j in range(column_count)]
