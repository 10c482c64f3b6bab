"""The interface that the parser of each column type implements."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from common.data.dataset import ReadOptions
from common.data.schema import Column, Schema
from common.data.tables.cells import StringColumn
from common.data.tables.table import Table
from common.data.texts import TextCorpus

ColumnT = TypeVar("ColumnT", bound=Column)


@dataclass
class ParsedColumn:
    """A column's schema record and its numeric encoding."""

    column: Column
    values: np.ndarray | None  # (rows,); None if `Table.numbers` needs no conversion
    corpus: TextCorpus | None = None  # the documents that `values` indexes, for free text
    is_unseen: np.ndarray | None = None  # mask of the rows whose category was not in training


@dataclass
class ColumnParser(ABC, Generic[ColumnT]):
    """Parses all of a table's columns of one type. Keys are column indices in `table`."""

    table: Table
    options: ReadOptions
    schema: Schema | None  # of the training data; None if `table` is the training data

    @abstractmethod
    def fit(self, indices: list[int]) -> dict[int, ParsedColumn]:
        """Infer each column's schema record. Like `fit_transform`, also return the values, so
        that no column is parsed twice."""

    @abstractmethod
    def parse(self, columns: dict[int, ColumnT]) -> dict[int, ParsedColumn]:
        """Parse each column as its schema record specifies."""

    def get_strings(self, index: int, default_na_values: Collection[str]) -> StringColumn:
        """Return column `index` as strings, with its missing-value markers masked."""
        na_values = get_na_values(self.options, default_na_values)
        return self.table.get_strings(index).mask_values(na_values)


class ColumnwiseParser(ColumnParser[ColumnT]):
    """A parser whose columns are independent of each other."""

    def fit(self, indices: list[int]) -> dict[int, ParsedColumn]:
        return {index: self._fit_column(index) for index in indices}

    def parse(self, columns: dict[int, ColumnT]) -> dict[int, ParsedColumn]:
        return {index: self._parse_column(index, column) for index, column in columns.items()}

    @abstractmethod
    def _fit_column(self, index: int) -> ParsedColumn: ...

    @abstractmethod
    def _parse_column(self, index: int, column: ColumnT) -> ParsedColumn: ...


def get_na_values(options: ReadOptions, default: Collection[str]) -> Collection[str]:
    """Return the missing-value markers: `options.missing` and "" if it is set, else `default`."""
    return {"", *options.missing} if options.missing else default
