"""The description of a saved model: its target, inputs, scores and stored data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from common.data.schema import CategoryColumn, DateColumn, TextColumn
from common.data.series.history import History
from common.data.tables.cells import format_names
from common.features.target_statistics import TargetStatistics
from common.inference.trained_model import TrainedModel

TYPE_NAMES = {CategoryColumn: "category", DateColumn: "date", TextColumn: "text"}


def describe_saved_model(trained_model: TrainedModel) -> dict[str, Any]:
    schema = trained_model.schema
    inputs: dict[str, Any] = {"image_shape": schema.image_shape}
    if not schema.image_shape:
        inputs = {
            "columns": {
                column.name: TYPE_NAMES.get(type(column), "number") for column in schema.columns
            }
        }
    return {
        "target": schema.target,
        "labels": trained_model.model.class_labels.tolist() or None,
        **inputs,
        "when_trained": trained_model.scores,
        "holds": list(iter_stored_data(trained_model)),
    }


def iter_stored_data(trained_model: TrainedModel) -> Iterator[str]:
    """Yield a description of each kind of training data that the model file contains."""
    if trained_model.stored_row_count:
        yield f"{trained_model.stored_row_count:,} rows, as support vectors"
    if trained_model.lags:
        yield describe_history(trained_model.lags.history)
    elif not trained_model.stored_row_count:
        yield "no rows"
    if (series_index := trained_model.schema.series_index) and series_index.attributes:
        yield f"each series' {format_names(list(series_index.attributes), 8)}"
    if any(pipeline.primary_estimator.has_importances for pipeline in trained_model.pipelines):
        yield "trees, whose smallest leaves may describe single rows"
    if category_count := sum(map(len, filter(None, trained_model.schema.categories))):
        yield f"the names of {category_count:,} categories"
    steps = [step for pipeline in trained_model.pipelines for step in pipeline.preprocessor.steps_]
    statistics_steps = [
        step for step in steps if isinstance(step, TargetStatistics) and step.tables_
    ]
    if statistics_steps:
        yield "target statistics: each category's mean target and count, even if it has one row"
    if column_count := max((len(step.values_) for step in statistics_steps), default=0):
        yield f"the same for every distinct value of {column_count} numeric column(s)"
    if term_count := sum(
        len(vocabulary.terms_) for vocabulary in trained_model.preprocessor.vocabularies_
    ):
        description = f"{term_count:,} words and pairs of words"
        if singleton_count := count_singleton_terms(trained_model):
            description += f", of which {singleton_count:,} occur in only one row, as a name may"
        yield description
    if trained_model.profile:
        yield "each column's minimum and maximum"
    if trained_model.background:
        yield "a few typical values of each column"
    if trained_model.policy.intervals:
        yield "quantiles of the out-of-fold errors"


def describe_history(history: History) -> str:
    return (
        f"the recent targets of {history.index.series_count:,} series: "
        f"all {history.step_count:,} steps that it was trained on"
    )


def count_singleton_terms(trained_model: TrainedModel) -> int:
    """Count the vocabulary terms with document frequency 1, which only small training sets keep.
    The file stores idf = 1 + log((1 + rows) / (1 + frequency)); 1.5 allows for its rounding."""
    min_idf = 1 + np.log((1 + trained_model.row_count) / (1 + 1.5))
    vocabularies = trained_model.preprocessor.vocabularies_
    return sum(int((vocabulary.idf_ > min_idf).sum()) for vocabulary in vocabularies)
