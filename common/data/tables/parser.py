"""Convert a loaded table to a feature matrix, for training and for prediction alike."""

from collections.abc import Mapping

import numpy as np

from common.data.dataset import Dataset, ReadOptions
from common.data.schema import CategoryColumn, Column, DateColumn, NumberColumn, Schema, TextColumn
from common.data.tables.columns.base import ColumnParser, ParsedColumn
from common.data.tables.columns.categories import CategoryParser
from common.data.tables.columns.dates import DateParser
from common.data.tables.columns.numbers import NumberParser
from common.data.tables.columns.text import TextParser
from common.data.tables.table import Table


class TableParser:
    """Dispatches each column of `table` to the parser of its type, and collects the results.

    `schema` is that of the training data, or None if `table` is the training data. All numeric
    columns, including a numeric target and the weights, must be passed in one call, because they
    determine the decimal mark together.
    """

    def __init__(self, table: Table, options: ReadOptions, schema: Schema | None = None) -> None:
        self.table, self.options = table, options
        self.number_parser = NumberParser(table, options, schema)
        self._parsers: dict[type[Column], ColumnParser] = {
            NumberColumn: self.number_parser,
            CategoryColumn: CategoryParser(table, options, schema),
            DateColumn: DateParser(table, options, schema),
            TextColumn: TextParser(table, options, schema),
        }
        self.parsed_columns: dict[int, ParsedColumn] = {}  # by column index

    def fit(self, column_types: Mapping[int, type[Column]]) -> None:
        """Infer a schema record for each column index in `column_types`, and parse the column."""
        for column_type, parser in self._parsers.items():
            if indices := [i for i in column_types if column_types[i] is column_type]:
                self.parsed_columns |= parser.fit(indices)

    def parse(self, columns: Mapping[int, Column]) -> None:
        """Parse each column index in `columns` as its schema record specifies."""
        for column_type, parser in self._parsers.items():
            if selected_columns := {
                i: columns[i] for i in columns if type(columns[i]) is column_type
            }:
                self.parsed_columns |= parser.parse(selected_columns)

    def get_values(self, index: int) -> np.ndarray:
        """Return the numeric encoding of column `index`, which must have been parsed."""
        values = self.parsed_columns[index].values
        return self.table.numbers[:, index] if values is None else values

    def build_dataset(self, indices: list[int], schema: Schema) -> Dataset:
        """Return an unlabelled Dataset of the columns `indices`, which `schema` describes.

        Call this last: it may overwrite those columns of `table.numbers` to avoid a copy.
        """
        features = [self.parsed_columns[index] for index in indices]
        converted_values = {
            index: feature.values
            for index, feature in zip(indices, features)
            if feature.values is not None
        }
        data = Dataset(self.table.build_matrix(indices, converted_values), None, schema)
        for position, feature in enumerate(features):
            if feature.corpus is not None:
                data.texts[position] = feature.corpus
            if feature.is_unseen is not None:
                data.unseen[position] = feature.is_unseen
        return data
