"""`output_columns`: select, order and rename the columns of predictions.

Its value is one CSV row. Each item is a column's name, or NEW=name to rename that column.
"""

import csv
from collections import Counter
from collections.abc import Collection

from common.data.tables.cells import format_names, quote
from common.errors import InputError
from common.reports.predictions import Columns, escape_formula


def list_possible_sources(specification: str | None) -> list[str]:
    """Return every name that `specification` may refer to, as a name may itself contain =."""
    items = _split_items(specification) if specification else []
    return [name for item in items for name in (item, item.partition("=")[2].strip()) if name]


def resolve_output_columns(specification: str, names: Collection[str]) -> dict[str, str]:
    """Return the entry of `names` that each output column copies, by output name."""

    def find_name(key: str) -> str | None:
        matches = [name for name in names if name.casefold() == key.casefold()]
        return key if key in names else matches[0] if len(matches) == 1 else None

    pairs = []
    for item in _split_items(specification) or [""]:
        new_name, _, key = map(str.strip, item.partition("="))
        new_name, key = (new_name, key) if key and not find_name(item) else (item, item)
        if not new_name or (source := find_name(key)) is None:
            raise InputError(
                f"`output_columns` {quote(item)}: expected NAME or NEW=NAME, where NAME is a "
                f"column of the rows to predict, or one of {format_names(list(names))}"
            )
        pairs.append((new_name, source))
    for name, occurrence_count in Counter(escape_formula(name) for name, _ in pairs).items():
        if occurrence_count > 1:
            raise InputError(f"`output_columns` has two columns named {quote(name)}: rename one")
    return dict(pairs)


def select_output_columns(columns: Columns, specification: str) -> Columns:
    """Return the `columns` that `specification` lists. A duplicate name selects its first
    column."""
    values_by_name = dict(columns) | dict(reversed(columns))
    sources = resolve_output_columns(specification, values_by_name)
    return [(name, values_by_name[source]) for name, source in sources.items()]


def _split_items(specification: str) -> list[str]:
    row = next(csv.reader([" ".join(specification.split())], skipinitialspace=True), [])
    return [item.strip() for item in row]
