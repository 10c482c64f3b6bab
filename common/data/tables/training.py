"""Read a training table: select its target and features, and record them in a Schema."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset, ReadOptions, attach_targets
from common.data.schema import CategoryColumn, Column, DateColumn, NumberColumn, Schema, TextColumn
from common.data.series.index import SeriesIndex
from common.data.series.time_columns import find_calendar_columns
from common.data.tables.cells import NUMERIC_NA_VALUES, STRING_NA_VALUES, format_names, quote
from common.data.tables.column_types import (
    OUTLIER_RATIO,
    find_outliers,
    infer_column_type,
    is_counter,
    is_nearly_unique,
)
from common.data.tables.columns.base import get_na_values
from common.data.tables.header import detect_header
from common.data.tables.parser import TableParser
from common.data.tables.roles import ColumnRoles, assign_roles
from common.data.tables.row_dependence import PredictionSource, infer_row_dependence
from common.data.tables.table import LoadOptions, Table, TableSource
from common.data.tables.targets import parse_targets, parse_weights
from common.errors import InputError
from common.tasks.labels import RawTargets, infer_label_type, reject_count_targets
from common.tasks.task import Task

TYPE_NAMES = {CategoryColumn: "categories", DateColumn: "dates", TextColumn: "free text"}


def read_training_table(
    source: TableSource,
    options: ReadOptions,
    task: Task,
    prediction_source: PredictionSource | None = None,
    keep: tuple[str, ...] = (),
) -> Dataset:
    """Return the labelled Dataset in `source`, with its inferred Schema.

    The rows of `prediction_source` may determine the split. `keep` names the columns to copy to
    the output.
    """
    table, roles, load_options = _load_table(source, options, task)
    layout, parser = table.layout, TableParser(table, options)

    # Numeric columns are parsed first, because their values identify row counters.
    column_types = _infer_column_types(table, roles, options)
    numeric_indices = [i for i in column_types if column_types[i] is NumberColumn]
    numeric_indices += [*roles.weight, roles.target_index] if task.is_regression else roles.weight
    parser.fit(dict.fromkeys(numeric_indices, NumberColumn))
    targets = _parse_training_targets(parser, roles, task)
    drop_reasons = _find_uninformative_columns(parser, column_types, roles, task)
    retained_indices = [
        i for i in column_types if i not in drop_reasons or i in (*roles.id_indices, *roles.time)
    ]
    parser.fit(
        {i: column_types[i] for i in retained_indices if column_types[i] is not NumberColumn}
    )
    columns = {i: parser.parsed_columns[i].column for i in retained_indices}

    # The split may remove a group column from the features.
    feature_indices = [i for i in roles.features if i not in drop_reasons]
    schema = _build_schema(parser, feature_indices, roles, targets, task)
    dependence = infer_row_dependence(
        parser, columns, roles, targets, task, schema, prediction_source
    )
    feature_indices = [i for i in feature_indices if i not in dependence.excluded_columns]
    schema = replace(schema, columns=[columns[i] for i in feature_indices])
    _check_features(table, {i: columns[i] for i in feature_indices}, drop_reasons)
    _report_outliers(
        parser, [i for i in numeric_indices if i in feature_indices or i == roles.target_index]
    )

    weights = parse_weights(parser, roles.weight[0], targets) if roles.weight else None
    data = parser.build_dataset(feature_indices, schema)
    if passthrough_indices := layout.resolve_columns(keep, "`keep`"):
        # Load these again as text, to preserve their exact spelling.
        string_indices = {*load_options.string_indices, *passthrough_indices}
        verbatim_table = source.load(
            layout, replace(load_options, string_indices=string_indices, decimal=schema.decimal)
        )
        data.passthrough_columns = verbatim_table.copy_columns(passthrough_indices)
    data = replace(data, weights=weights, **dependence.dataset_fields)
    data = attach_targets(data, targets, task)
    if task.is_regression and data.groups is None and (time_columns := dependence.time_columns):
        series_keys = dependence.series_keys
        if {*time_columns.names, *series_keys} <= {*schema.names}:
            schema.series_index = SeriesIndex.fit(
                data.columns, data.labels, time_columns, series_keys
            )
    return data


def _load_table(
    source: TableSource, options: ReadOptions, task: Task
) -> tuple[Table, ColumnRoles, LoadOptions]:
    """Return the validated table, its columns' roles, and the options it was loaded with."""
    layout = source.find_layout(options.header, partial(detect_header, target=options.target), None)
    if len(layout.names) == 1:
        hint = "set its separator with `sep`" if layout.sep else "it needs a target and features"
        raise InputError(f"{layout.path} has only one column: {hint}")
    roles = assign_roles(layout, options)
    string_indices = {*roles.categorical, *roles.text, *roles.id_indices, *roles.group}
    if not task.is_regression:
        string_indices.add(roles.target_index)
    na_values = get_na_values(options, NUMERIC_NA_VALUES)
    load_options = LoadOptions(string_indices, na_values, options.decimal, keep_empty=False)
    table = source.load(layout, load_options)
    table.check_rows(labelled=True)
    table.check_types(
        [roles.target_index, *roles.features, *roles.time, *roles.group, *roles.weight]
    )
    return table, roles, load_options


def _infer_column_types(
    table: Table, roles: ColumnRoles, options: ReadOptions
) -> dict[int, type[Column]]:
    string_na_values = get_na_values(options, STRING_NA_VALUES)
    numeric_na_values = get_na_values(options, NUMERIC_NA_VALUES)
    return {
        index: roles.get_forced_type(index)
        or infer_column_type(table, index, string_na_values, numeric_na_values)
        for index in [*roles.features, *roles.time, *roles.group]
    }


def _parse_training_targets(parser: TableParser, roles: ColumnRoles, task: Task) -> RawTargets:
    table, index = parser.table, roles.target_index
    if task.is_regression:
        if index in roles.categorical:
            raise InputError(
                f"`categorical` includes the target {quote(table.layout.names[index])}: "
                "remove it from `categorical`, or omit `regression=True`"
            )
        return parse_targets(parser, index, task)
    targets = parse_targets(parser, index, task)
    targets.is_categorical = index in roles.categorical or table.is_categorical(index)
    if index in table.fields:  # a frame's labels keep their whitespace, so predictions equal them
        original_labels = {label.strip(): label for label in reversed(table.texts[index])}
        targets.values = [original_labels.get(label, label) for label in targets.values]
    if not targets.is_categorical:
        reject_count_targets(targets)
    return targets


def _find_uninformative_columns(
    parser: TableParser, column_types: dict[int, type[Column]], roles: ColumnRoles, task: Task
) -> dict[int, str]:
    """Return the reason to drop each empty or row-identifying feature, by column index.
    In a file sorted by class, a row identifier leaks the label."""
    table, layout = parser.table, parser.table.layout
    reasons = {}
    for index in () if parser.options.use else roles.features:
        column_type = column_types[index]
        if column_type is NumberColumn:
            values = parser.get_values(index)
            if np.isnan(values[0]) and np.isnan(values).all():
                reasons[index] = "empty"
            elif is_counter(values, layout.names[index] if layout.header else None):
                # The time column of a single series also looks like a row counter.
                is_time = index in roles.time or find_calendar_columns(
                    {layout.names[index]: values}
                )
                if not (is_time and task.is_regression):
                    reasons[index] = "row counter or id"
        elif column_type is CategoryColumn and index not in (*roles.categorical, *roles.group):
            cells = table.get_strings(index)
            is_id = index in roles.id_indices
            if is_nearly_unique(cells):
                reasons[index] = "row counter or id" if is_id else "nearly unique text"
            elif is_id and len(cells.values) == len(cells.codes):
                reasons[index] = "row counter or id"
    return reasons


def _build_schema(
    parser: TableParser,
    feature_indices: list[int],
    roles: ColumnRoles,
    targets: RawTargets,
    task: Task,
) -> Schema:
    table, layout = parser.table, parser.table.layout
    label_type, target_unit = None, ""
    if task.is_regression:
        target_column = parser.parsed_columns[roles.target_index].column
        assert isinstance(target_column, NumberColumn)
        target_unit = target_column.unit
    elif roles.target_index in table.fields:
        label_type = infer_label_type(table.fields[roles.target_index].values[targets.codes >= 0])
    return Schema(
        [parser.parsed_columns[index].column for index in feature_indices],
        is_table=True,
        label_type=label_type,
        file_columns=layout.names,
        target=layout.names[roles.target_index],
        target_unit=target_unit,
        weight=layout.names[roles.weight[0]] if roles.weight else None,
        header=layout.header,
        decimal=parser.number_parser.decimal,
        case=parser.options.case,
        na_values=parser.options.missing,
    )


def _check_features(
    table: Table, features: dict[int, Column], drop_reasons: dict[int, str]
) -> None:
    """Report the `drop_reasons` and the types of the `features`. Raise InputError if no
    feature remains."""
    path, names_by_reason = table.layout.path, defaultdict(list)
    for index, reason in drop_reasons.items():
        names_by_reason[reason].append(table.layout.names[index])
    for reason, names in names_by_reason.items():
        emit_notice(f"{path}: dropped {format_names(names)} ({reason}); `use` selects the columns")
    if not features:
        raise InputError(f"{path} has no feature columns: select them with `use`")
    for column_type, type_name in TYPE_NAMES.items():
        if names := [column.name for column in features.values() if type(column) is column_type]:
            emit_notice(f"{path}: read as {type_name}: {format_names(names, 8)}", is_routine=True)


@np.errstate(over="ignore", invalid="ignore")
def _report_outliers(parser: TableParser, indices: list[int]) -> None:
    """Emit a notice for each extreme value in the numeric columns `indices`."""
    numbers = parser.table.numbers
    converted_indices = {
        index
        for index, parsed_column in parser.parsed_columns.items()
        if parsed_column.values is not None and not isinstance(parsed_column.column, TextColumn)
    }
    if numbers.dtype == np.uint8 and not converted_indices:
        return
    # Sort a column only if its range exceeds OUTLIER_RATIO times that of a sample's top or
    # bottom third.
    sample = np.sort(numbers[:: len(numbers) // 200 + 1].astype(float), axis=0)
    tail_size = len(sample) // 3
    tail_range = np.minimum(sample[tail_size] - sample[0], sample[-1] - sample[-1 - tail_size])
    full_range = np.fmax.reduce(numbers).astype(float) - np.fmin.reduce(numbers)
    for index in indices:
        if index in converted_indices or not full_range[index] <= OUTLIER_RATIO * tail_range[index]:
            for value in find_outliers(parser.get_values(index)):
                emit_notice(
                    f"{parser.table.describe_column(index)}: {value:.15g} is an extreme outlier; "
                    f"correct it or, if it marks a missing value, pass `missing={value:.15g}`"
                )
