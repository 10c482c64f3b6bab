"""Choose the split of a training table, and compute each row's group, time and series."""

import calendar
import re
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.schema import CategoryColumn, Column, DateColumn, NumberColumn, Schema
from common.data.series.time_columns import (
    TimeColumns,
    decode_ordinals,
    find_calendar_columns,
    is_field_name,
)
from common.data.splitting.dependence import (
    MAX_KEYS,
    MIN_PATTERN_COUNT,
    NamedColumns,
    SplitChoice,
    SplitEvidence,
    SplitSelector,
    factorize,
)
from common.data.tables.cells import quote
from common.data.tables.parser import TableParser
from common.data.tables.roles import ColumnRoles
from common.errors import InputError
from common.tasks.labels import RawTargets
from common.tasks.task import Task

MONTH_NUMBERS = {name.casefold(): number for number, name in enumerate(calendar.month_abbr) if name}


class PredictionSource(Protocol):
    """The rows to predict, which cannot be parsed until the training schema is known."""

    def read_with_schema(self, schema: Schema, labelled: bool) -> Dataset: ...


@dataclass
class RowDependence:
    dataset_fields: dict[str, Any]  # groups, times, series, split_by and split_reason
    excluded_columns: list[int]  # indices of the group columns that must not be features
    time_columns: TimeColumns | None  # of a split by time
    series_keys: list[str]


def infer_row_dependence(
    parser: TableParser,
    columns: dict[int, Column],
    roles: ColumnRoles,
    targets: RawTargets,
    task: Task,
    schema: Schema,
    prediction_source: PredictionSource | None,
) -> RowDependence:
    """Choose a split among the parsed `columns`. `prediction_source` is read with `schema`, and
    only if there are dates or ids and the training rows do not determine the split."""
    names, options = parser.table.layout.names, parser.options
    group = names[roles.group[0]] if roles.group else options.group and "none"
    time = ",".join(names[i] for i in roles.time) or (options.time and "none")
    dates = {names[i]: parser.get_values(i) for i in _find_indices_by_type(columns, DateColumn)}
    # An explicit `time`, or else a year column and its finer fields, counts as one more date.
    component_indices = roles.time or (
        [] if dates or time else _find_calendar_indices(parser, columns)
    )
    combined_name = ",".join(names[i] for i in component_indices)
    if component_indices:
        dates[combined_name] = _combine_time_components(parser, component_indices)

    evidence = _collect_evidence(parser, columns, dates, roles, targets, task)
    evidence.calendar_date = None if roles.time else combined_name
    selector = SplitSelector(evidence, group, time)
    choice = selector.choose_from_training_rows()
    if choice is None:
        prediction_rows: NamedColumns = {}
        if prediction_source and schema.columns and selector.has_candidates:
            data = prediction_source.read_with_schema(schema, labelled=False)
            prediction_rows = data.columns
        choice = selector.choose_from_prediction_rows(prediction_rows)

    for index in map(names.index, choice.series):
        if isinstance(column := columns[index], NumberColumn):
            column.categories = _select_key_categories(parser.get_values(index), evidence.dates)
    _report_id_columns(parser, choice, roles)
    excluded_indices = [names.index(choice.group)] if choice.group and choice.is_lookup else []
    time_columns = None
    if choice.time:
        indices = component_indices if choice.time == combined_name else [names.index(choice.time)]
        time_columns = _infer_time_columns(parser, indices)
    dataset_fields = _build_dataset_fields(parser, choice, dates)
    return RowDependence(dataset_fields, excluded_indices, time_columns, choice.series)


def _find_indices_by_type(columns: dict[int, Column], column_type: type[Column]) -> list[int]:
    return [index for index, column in columns.items() if isinstance(column, column_type)]


def _collect_evidence(
    parser: TableParser,
    columns: dict[int, Column],
    dates: NamedColumns,
    roles: ColumnRoles,
    targets: RawTargets,
    task: Task,
) -> SplitEvidence:
    """Return the dates, candidate keys and targets of the rows that have a target."""
    names, has_target = parser.table.layout.names, targets.codes >= 0
    numeric_indices = _find_indices_by_type(columns, NumberColumn)[:MAX_KEYS] if dates else []
    integer_indices = [i for i in numeric_indices if not (parser.get_values(i) % 1).any()]
    key_indices = [
        *roles.id_indices,
        *_find_indices_by_type(columns, CategoryColumn),
        *integer_indices,
    ]
    y = targets.codes[has_target]
    if task.is_regression and len(y):
        y = np.array(targets.values)[y]
    return SplitEvidence(
        y,
        task,
        dates={name: times[has_target] for name, times in dates.items() if len(y)},
        keys={
            names[i]: parser.get_values(i)[has_target] for i in key_indices if i not in roles.time
        },
        ids=[names[i] for i in roles.id_indices if len(y) and not parser.options.use],
        all_rows=parser.table.numbers,
        has_target=has_target,
    )


def _build_dataset_fields(
    parser: TableParser, choice: SplitChoice, dates: NamedColumns
) -> dict[str, Any]:
    def factorize_columns(names: list[str]) -> np.ndarray:
        indices = map(parser.table.layout.names.index, names)
        return factorize(*map(parser.get_values, indices))

    fields: dict[str, Any] = {"split_by": {}, "split_reason": choice.reason}
    if choice.group:
        fields["groups"] = factorize_columns([choice.group])
        fields["split_by"]["group"] = choice.group
    if choice.time:
        fields["times"] = dates[choice.time]
        fields["split_by"]["time"] = choice.time
    if choice.series:
        fields["series"] = factorize_columns(choice.series)
    return fields


def _report_id_columns(parser: TableParser, choice: SplitChoice, roles: ColumnRoles) -> None:
    """Report an inferred group that is not a feature, and repeated ids that the split ignores."""
    table, names = parser.table, parser.table.layout.names
    if choice.group and choice.is_lookup and not roles.group:
        emit_notice(
            f"{table.describe_column(names.index(choice.group))} is not used as a feature, because "
            "a model would memorize each group's target; `group='none'` makes it a category"
        )
    for index in () if choice.group or choice.time else roles.id_indices:
        if factorize(parser.get_values(index)).max() + 1 < 0.9 * len(table.numbers):
            emit_notice(
                f"{table.describe_column(index)} has an id-like name, so it is not read as "
                f"numeric; `group={quote(names[index])}` would score on unseen ids"
            )


def _select_key_categories(key: np.ndarray, dates: NamedColumns) -> list[float] | None:
    """Return the distinct values of the integer series `key` if it is also categorical, else None.

    A code, such as a branch number, recurs often or in half of the steps. A measurement, such as a
    depth, may also identify a row, but its values are too rare to learn individually.
    """
    categories = np.unique(key[~np.isnan(key)]).astype(float).tolist()
    time_count = min(len(np.unique(times)) for times in dates.values())
    is_recurrent = len(key) / len(categories) >= min(MIN_PATTERN_COUNT, time_count / 2)
    return categories if is_recurrent else None


def _find_calendar_indices(parser: TableParser, columns: dict[int, Column]) -> list[int]:
    """Return the indices of a year column and of its finer fields, such as the month, or []."""
    index_by_name = {column.name: index for index, column in columns.items()}
    candidate_columns = {
        name: _parse_time_component(parser, index)
        for name, index in index_by_name.items()
        if is_field_name(name) and _is_time_component(columns[index])
    }
    return [index_by_name[name] for name in find_calendar_columns(candidate_columns)]


def _infer_time_columns(parser: TableParser, indices: list[int]) -> TimeColumns | None:
    columns = [parser.parsed_columns[index].column for index in indices]
    values = {
        column.name: parser.get_values(i).astype(float) for i, column in zip(indices, columns)
    }
    ordinals = [
        _parse_ordinals(time_column) if isinstance(time_column, CategoryColumn) else None
        for time_column in columns
    ]
    return TimeColumns.infer_from_columns(values, isinstance(columns[0], DateColumn), ordinals)


def _combine_time_components(parser: TableParser, indices: list[int]) -> np.ndarray:
    """Return each row's time or, if the columns are not calendar fields, their sort rank."""
    components = [_parse_time_component(parser, index) for index in indices]
    if time_columns := _infer_time_columns(parser, indices):
        return time_columns.combine_fields(
            dict(zip(time_columns.names, map(parser.get_values, indices)))
        )
    return np.where(np.isnan(components).any(axis=0), np.nan, factorize(*components))


def _parse_time_component(parser: TableParser, index: int) -> np.ndarray:
    """Return the `time` column `index` as floats, with categories replaced by their ordinals."""
    column, values = parser.parsed_columns[index].column, parser.get_values(index).astype(float)
    if not _is_time_component(column):
        raise InputError(
            f"{parser.table.describe_column(index)} is not valid for `time`: "
            "expected dates or numbers"
        )
    if isinstance(column, CategoryColumn):
        return decode_ordinals(values, _parse_ordinals(column))
    return values


def _is_time_component(column: Column) -> bool:
    if isinstance(column, CategoryColumn):
        return not np.isnan(_parse_ordinals(column)).any()
    return isinstance(column, NumberColumn | DateColumn)


def _parse_ordinals(column: CategoryColumn) -> np.ndarray:
    """Return the ordinal of each category of `column`: 2 for a month name such as Feb or a code
    such as Q2, and NaN for a category that is neither."""
    return np.array(
        [
            MONTH_NUMBERS.get(category[:3].casefold()) or _extract_single_number(category)
            for category in column.values
        ],
        float,
    )


def _extract_single_number(text: str) -> int | None:
    match = re.fullmatch(r"\D*(\d+)\D*", text)
    return int(match[1]) if match else None
