"""Read a test or prediction table by matching its columns to the training schema."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from common.console import emit_notice
from common.data.dataset import Dataset, ReadOptions, attach_targets
from common.data.schema import CategoryColumn, NumberColumn, Schema, TextColumn
from common.data.tables.cells import NUMERIC_NA_VALUES, format_names
from common.data.tables.columns.base import get_na_values
from common.data.tables.header import detect_header_with_schema
from common.data.tables.layout import Layout
from common.data.tables.parser import TableParser
from common.data.tables.table import LoadOptions, TableSource
from common.data.tables.targets import parse_targets, parse_weights
from common.errors import InputError


def read_table_with_schema(
    source: TableSource,
    schema: Schema,
    options: ReadOptions,
    labelled: bool,
    keep: tuple[str, ...],
    optional_keep: Sequence[str] = (),
) -> Dataset:
    """Return the columns of `schema` from `source`, with targets and weights if `labelled`. `keep`
    names the columns to copy to the output, and `optional_keep` those to copy if they exist."""
    header_test = partial(detect_header_with_schema, schema=schema)
    layout = source.find_layout(options.header, header_test, schema)
    match_columns = (
        _match_columns_by_name if layout.header and schema.header else _match_columns_by_position
    )
    feature_indices, target_index = match_columns(layout, schema, options.target)
    if not labelled:
        target_index = None
    elif target_index is None:
        target_text = f"target column {schema.target!r}" if schema.target else "target column"
        raise InputError(
            f"{layout.path} has no {target_text}, which scoring requires: "
            "add it, name it with `target`, or use `predict`"
        )
    options = replace(
        options, case=options.case or schema.case, missing=options.missing or schema.na_values
    )
    columns = dict(zip(feature_indices, schema.columns))
    passthrough_indices = layout.resolve_columns(keep, "`keep`")
    passthrough_indices += [i for i in map(layout.find_column, optional_keep) if i is not None]

    string_indices = {i for i in columns if isinstance(columns[i], CategoryColumn | TextColumn)}
    string_indices |= (
        {*passthrough_indices} if target_index is None else {*passthrough_indices, target_index}
    )
    na_values = get_na_values(options, NUMERIC_NA_VALUES)
    decimal = options.decimal or schema.decimal or (None if layout.sep == ";" else ".")
    table = source.load(
        layout, LoadOptions(string_indices, na_values, decimal, keep_empty=not labelled)
    )
    table.check_rows(labelled)

    parser = TableParser(table, options, schema)
    if target_index is not None and schema.task.is_regression:
        unit = schema.target_unit or parser.number_parser.infer_unit(target_index)
        columns[target_index] = NumberColumn(layout.names[target_index], unit)
    weight_index = layout.find_column(schema.weight) if labelled and schema.weight else None
    if weight_index is not None:
        columns[weight_index] = NumberColumn(layout.names[weight_index])
    elif labelled and schema.weight:
        emit_notice(f"{layout.path} has no column {schema.weight!r}, so its rows are unweighted")
    parser.parse(columns)

    targets, weights = None, None
    if target_index is not None:
        targets = parse_targets(parser, target_index, schema.task, schema.classes)
        weights = None if weight_index is None else parse_weights(parser, weight_index, targets)
    passthrough_columns = table.copy_columns(passthrough_indices)
    data = parser.build_dataset(feature_indices, schema)
    data = replace(data, passthrough_columns=passthrough_columns, weights=weights)
    return data if targets is None else attach_targets(data, targets, schema.task)


def _match_columns_by_name(
    layout: Layout, schema: Schema, target_key: str | None
) -> tuple[list[int], int | None]:
    """Return the indices in `layout` of the schema's columns, and that of the target or None."""
    index_by_name = {name: index for index, name in enumerate(layout.names)}
    matched_indices = [
        index_by_name[name] if name in index_by_name else layout.find_column(name)
        for name in schema.names
    ]
    exact_match_indices = {index_by_name[name] for name in schema.names if name in index_by_name}
    missing_names = [
        name
        for name, index in zip(schema.names, matched_indices)
        if index is None or (name not in index_by_name and index in exact_match_indices)
    ]
    if missing_names:
        raise InputError(
            f"{layout.path} lacks {format_names(missing_names)}, which the model was trained on; "
            f"it has {format_names(layout.names)}"
        )
    feature_indices = [index for index in matched_indices if index is not None]
    candidate_indices = [layout.find_column(name) for name in (target_key, schema.target) if name]
    return feature_indices, next(
        (i for i in candidate_indices if i is not None and i not in feature_indices), None
    )


def _match_columns_by_position(
    layout: Layout, schema: Schema, target_key: str | None
) -> tuple[list[int], int | None]:
    """Return the indices in `layout` of the schema's columns, and that of the target or None.

    The table must have all the training file's columns, all but the target, or only the features.
    """
    layout_column_count, file_columns = len(layout.names), schema.file_columns
    if file_columns is None and layout_column_count == len(schema.columns) + 1:
        # The model was trained on arrays, so the schema has no position for the target.
        target_index = layout.resolve_target(target_key)
        return [
            index for index in range(layout_column_count) if index != target_index
        ], target_index
    candidate_name_lists = [schema.names]
    if file_columns is not None:
        non_target_names = [name for name in file_columns if name != schema.target]
        candidate_name_lists = [file_columns, non_target_names, schema.names]
    # Rows may have trailing separators.
    extent = max(row.extent for row in [layout.first_row, *layout.sample])
    for column_count, names in product((layout_column_count, extent), candidate_name_lists):
        if len(names) == column_count:
            index_by_name = {name: index for index, name in enumerate(names)}
            if schema.header and not layout.header:
                layout.names[:column_count] = names
            feature_indices = [index_by_name[name] for name in schema.names]
            return feature_indices, index_by_name.get(schema.target or "")
    expected_counts_text = " or ".join(
        dict.fromkeys(f"{len(names):,}" for names in candidate_name_lists)
    )
    raise InputError(
        f"{layout.path} has {layout_column_count:,} columns, which are matched by position, "
        f"but the model expects {expected_counts_text}: pass the columns of the training data"
    )
