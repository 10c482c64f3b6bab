"""Resolve the column names in the read options to roles: target, feature, group and so on."""

from dataclasses import dataclass

from common.data.dataset import ReadOptions
from common.data.schema import CategoryColumn, Column, TextColumn
from common.data.tables.cells import quote
from common.data.tables.column_types import ID_NAME
from common.data.tables.layout import ROW_NAMES, Layout
from common.errors import InputError


@dataclass
class ColumnRoles:
    """The column indices of each role in a training table."""

    target_index: int
    features: list[int]
    categorical: set[int]
    text: set[int]
    group: list[int]  # at most one
    time: list[int]  # most significant first, as in year,month
    weight: list[int]  # at most one
    id_indices: list[int]  # the features with an id-like name

    def get_forced_type(self, index: int) -> type[Column] | None:
        """Return the type that the role of column `index` implies, or None to infer it."""
        if index in self.categorical or index in self.id_indices or index in self.group:
            return CategoryColumn
        return TextColumn if index in self.text else None


def assign_roles(layout: Layout, options: ReadOptions) -> ColumnRoles:
    """Return the roles that `options` specify. Raise InputError if they conflict."""
    if options.use and options.drop:
        raise InputError("`use` and `drop` are mutually exclusive: omit one")
    target_index = layout.resolve_target(options.target)
    selection_option = "`use`" if options.use else "`drop`"
    selected_indices = set(layout.resolve_columns(options.use or options.drop, selection_option))
    categorical_indices = set(layout.resolve_columns(options.categorical, "`categorical`"))
    text_indices = set(layout.resolve_columns(options.text, "`text`"))
    group_indices, time_indices = (
        [] if key is None or key.lower() == "none" else layout.resolve_columns((key,), option)
        for option, key in [("`group`", options.group), ("`time`", options.time)]
    )
    if len(group_indices) > 1:
        raise InputError(f"`group` takes one column, got {len(group_indices)}: {options.group!r}")
    weight_indices = (
        [] if options.weight is None else [layout.resolve_column(options.weight, "`weight`")]
    )
    columns_by_option = {
        selection_option: selected_indices,
        "`text`": text_indices,
        "`group`": set(group_indices),
        "`time`": set(time_indices),
        "`weight`": set(weight_indices),
    }
    for option, indices in columns_by_option.items():
        if target_index in indices:
            raise InputError(
                f"{quote(layout.names[target_index])} is the target: remove it from {option}"
            )
    if overlapping_indices := categorical_indices & text_indices:
        raise InputError(
            f"{quote(layout.names[min(overlapping_indices)])} is in both `categorical` and `text`"
        )

    candidate_indices = [
        i for i in range(len(layout.names)) if i not in (target_index, *weight_indices)
    ]
    if options.use:
        feature_indices = [i for i in candidate_indices if i in selected_indices]
    else:
        feature_indices = [
            i
            for i in candidate_indices
            if i not in selected_indices and layout.names[i] != ROW_NAMES
        ]
    id_indices = [i for i in feature_indices if ID_NAME.fullmatch(layout.names[i])]
    id_indices = [
        i for i in id_indices if i not in (*categorical_indices, *text_indices, *time_indices)
    ]
    return ColumnRoles(
        target_index,
        feature_indices,
        categorical_indices,
        text_indices,
        group_indices,
        time_indices,
        weight_indices,
        id_indices,
    )
