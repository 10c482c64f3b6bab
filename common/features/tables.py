"""The preprocessor for tables.

A table is expanded into two blocks, each with a list of steps, and the results are concatenated:

    dense block   numbers, categories, date fields, series keys   `steps_`
    text block    the terms of the text columns (sparse)          `text_steps_`

A feature derived from the table's columns belongs in `_make_dense_block`, and its name in
`_get_dense_columns`. A transformation of a whole block is a Step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from common.arrays.sparse import Matrix, densify, hstack
from common.data.dataset import Dataset
from common.data.schema import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    TextColumn,
    find_column_indices,
)
from common.data.tables.cells import format_cell
from common.errors import InputError
from common.features.categories import MISSING, encode_categories
from common.features.dates import DateEncoder
from common.features.identifiers import find_identifying_columns
from common.features.images import apply_deskew
from common.features.pipeline import Preprocessor
from common.features.sparse_columns import make_selector
from common.features.standardize import TableEncoder
from common.features.steps import Step, apply_steps, fit_steps, propagate_columns
from common.features.target_statistics import TargetStatistics, find_high_cardinality_columns
from common.features.words import Vocabulary
from common.models.serializable import learned

MAX_TREE_TERMS = 300  # the terms selected for a model that takes raw, dense columns
# A tree can keep rarer categories than a one-hot encoder, which adds a column for each.
MIN_TREE_FRACTION = 0.0005


@dataclass(eq=False)
class TablePreprocessor(Preprocessor, tag="table_preprocessor"):
    """Extract features from numeric, categorical, date and text columns."""

    date_encoders_: list[DateEncoder] = learned()
    text_steps_: list[Step] = learned()

    def get_model_params(self, feature_count: int) -> dict[str, Any]:
        if self.is_encoded:
            return {}
        columns = propagate_columns(self.steps_, self._get_dense_columns())
        term_indices = tuple(range(len(columns), feature_count)) if self.vocabularies_ else None
        return {"categorical": find_column_indices(columns, CategoryColumn), "counts": term_indices}

    def _fit_extract_features(self, data: Dataset, seed: int) -> Matrix:
        self.date_encoders_ = [
            DateEncoder(j).fit(data.X[:, j], self.is_encoded, self.traits.is_linear)
            for j in find_column_indices(self.schema.columns, DateColumn)
        ]
        self.vocabularies_ = [
            Vocabulary(j).fit(corpus, data.X[:, j]) for j, corpus in data.texts.items()
        ]
        dense_block, text_block = self._make_dense_block(data), self._make_text_block(data)
        if not dense_block.shape[1] and not text_block.shape[1]:
            raise InputError(
                f"there are no features: no term of the `text` columns occurs in 2 of the "
                f"{data.row_count:,} training rows"
            )
        self.steps_ = (
            self._make_dense_steps(dense_block, data, seed) if dense_block.shape[1] else []
        )
        self.text_steps_ = self._make_text_steps(data.row_count) if text_block.shape[1] else []
        dense_block, text_block = (
            fit_steps(self.steps_, dense_block, data),
            fit_steps(self.text_steps_, text_block, data),
        )
        return hstack([dense_block, text_block])

    def _extract_features(self, data: Dataset) -> Matrix:
        dense_block = apply_steps(self.steps_, self._make_dense_block(data))
        text_block = apply_steps(self.text_steps_, self._make_text_block(data))
        return hstack([dense_block, text_block])

    def _get_extracted_columns(self) -> list[Column]:
        dense_columns = propagate_columns(self.steps_, self._get_dense_columns())
        text_columns = propagate_columns(self.text_steps_, self._get_text_columns())
        return dense_columns + text_columns

    def _make_dense_block(self, data: Dataset) -> np.ndarray:
        """Return the non-text columns of `data`, then the date fields, then the series keys."""
        X = densify(data.X)
        if self.recipe.deskew:
            X = apply_deskew(X, self.schema)
        derived_blocks = [
            encoder.transform(X[:, encoder.column]) for encoder in self.date_encoders_
        ]
        for j, key in self._get_series_keys():
            codes = encode_categories(np.array(key.categories), X[:, j])
            derived_blocks.append(np.where(codes == MISSING, np.nan, codes - 1)[:, None])
        if self.vocabularies_:
            X = np.delete(X, find_column_indices(self.schema.columns, TextColumn), axis=1)
        return hstack([X, *derived_blocks])

    def _get_dense_columns(self) -> list[Column]:
        """Return the columns of the dense block."""
        columns = [column for column in self.schema.columns if not isinstance(column, TextColumn)]
        # Trees split ordinal date fields by range. The other models need them as categories.
        is_ordinal = not self.is_encoded and not self.traits.takes_sparse
        for encoder in self.date_encoders_:
            name = self.schema.columns[encoder.column].name
            columns += encoder.get_output_columns(name, is_ordinal)
        for _, key in self._get_series_keys():
            columns.append(CategoryColumn(key.name, list(map(format_cell, key.categories or ()))))
        return columns

    def _get_series_keys(self) -> list[tuple[int, NumberColumn]]:
        """Return the numeric columns that are categorical features too, with their indices."""
        return [
            (j, column)
            for j, column in enumerate(self.schema.columns)
            if isinstance(column, NumberColumn) and column.categories
        ]

    def _make_dense_steps(self, X: np.ndarray, data: Dataset, seed: int) -> list[Step]:
        columns = self._get_dense_columns()
        high_cardinality_indices, categorical_indices = (
            find_high_cardinality_columns(columns),
            find_column_indices(columns, CategoryColumn),
        )
        # A model with `takes_raw_columns` can isolate an identifying value without statistics.
        # In a grouped or time split, few such values recur in the test rows.
        if (
            self.is_encoded
            and self.traits.takes_target_statistics
            and data.split_type == "shuffled"
        ):
            numeric_indices = find_column_indices(columns, NumberColumn)
            high_cardinality_indices += find_identifying_columns(
                X, data.labels, list(numeric_indices)
            )
        steps: list[Step] = []
        if high_cardinality_indices and (self.traits.takes_target_statistics or self.is_reduced):
            step = TargetStatistics(
                columns=high_cardinality_indices, categorical=categorical_indices, seed=seed
            )
            steps.append(
                step if self.is_encoded else step.set_params(min_fraction=MIN_TREE_FRACTION)
            )
        if not self.is_encoded:
            return steps
        encoder = TableEncoder(
            categorical=categorical_indices,
            sparse=self.allows_sparse_output,
            encoding="standard" if self.is_reduced else self.traits.encoding,
        )
        return [*steps, encoder]

    def _make_text_block(self, data: Dataset) -> Matrix:
        """Return the tf-idf weights of all text columns, or term counts if not `is_encoded`."""
        blocks = [np.empty((data.row_count, 0), np.float32)]
        for vocabulary in self.vocabularies_:
            vectorize = vocabulary.compute_tfidf if self.is_encoded else vocabulary.count_terms
            blocks.append(vectorize(data.texts[vocabulary.column], data.X[:, vocabulary.column]))
        return hstack(blocks)

    def _get_text_columns(self) -> list[Column]:
        """Return the columns of the text block."""
        columns: list[Column] = []
        for vocabulary in self.vocabularies_:
            columns += vocabulary.get_output_columns(self.schema.columns[vocabulary.column].name)
        return columns

    def _make_text_steps(self, row_count: int) -> list[Step]:
        if self.allows_sparse_output:
            return []
        if self.is_encoded:
            return [make_selector(self.schema.task, row_count)]
        return [make_selector(self.schema.task, row_count, MAX_TREE_TERMS, drops_noise=True)]
