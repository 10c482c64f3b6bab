"""A table's layout (first row and column names), and column lookup by name or position."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from common.data.tables.cells import format_names, quote
from common.errors import InputError

TARGET_NAMES = ("label", "class", "target", "y")
ROW_NAMES = "(row names)"  # the name given to R's unnamed first column


class Row(NamedTuple):
    line: int  # the 1-based number of its first line
    cells: list[str]
    next_line: int = 0

    @property
    def nonempty_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def extent(self) -> int:
        """The cell count, excluding trailing empty cells."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


# Returns True if the first row is a header, False if it is data, and None if that is ambiguous.
HeaderTest = Callable[[list[Row]], bool | None]


@dataclass
class Layout:
    path: Path
    sep: str  # "" unless the source is delimited text
    names: list[str]
    header: bool
    first_row: Row  # the header, or else the first data row
    sample: list[Row]  # the first data rows

    @property
    def first_line(self) -> int:
        """The line number of the first data row."""
        return self.first_row.next_line if self.header else self.first_row.line

    def find_column(self, name: str) -> int | None:
        """Return the index of `name`, or of its unique case-insensitive match, or None."""
        if name in self.names:
            return self.names.index(name)
        matching_indices = [
            i
            for i, column_name in enumerate(self.names)
            if column_name.casefold() == name.casefold()
        ]
        return matching_indices[0] if len(matching_indices) == 1 else None

    def resolve_column(self, key: str, option: str) -> int:
        """Return the index of `key`, a column name or position. An error message cites `option`."""
        key, width = key.strip(), len(self.names)
        if (index := self.find_column(key)) is not None:
            return index
        if key.removeprefix("-").isdecimal() and len(key) < 10 and -width <= int(key) < width:
            return int(key) % width
        raise InputError(
            f"{option} {quote(key)} is not a column of {self.path}: {self._describe_choices()}"
        )

    def resolve_columns(self, keys: tuple[str, ...], option: str) -> list[int]:
        """Return the distinct column indices of `keys`, each of which may be comma-separated."""
        indices = []
        for key in keys:
            for item in [key] if self.find_column(key) is not None else key.split(","):
                indices += self._find_list_items(item) or [self.resolve_column(item, option)]
        return list(dict.fromkeys(indices))

    def resolve_target(self, key: str | None) -> int:
        """Return the index of `key` or, if it is None, of the only column in TARGET_NAMES."""
        if key is not None:
            index = self.resolve_column(key, "`target`")
        else:
            candidate_indices = [
                i for i, name in enumerate(self.names) if name.casefold() in TARGET_NAMES
            ]
            if len(candidate_indices) != 1:
                raise InputError(
                    f"specify which column of {self.path} to predict with `target`: "
                    f"{self._describe_choices()}"
                )
            index = candidate_indices[0]
        if f"{self.names[index]} (2)" in self.names:
            raise InputError(
                f"{self.path} has two columns named {quote(self.names[index])}: rename one"
            )
        return index

    def _find_list_items(self, name: str) -> list[int]:
        """Return the columns `name[0]`, `name[1]`, ... that a column of lists was split into."""
        if self.find_column(name) is not None or f"{name}[0]" not in self.names:
            return []
        return [i for i, item_name in enumerate(self.names) if get_list_name(item_name) == name]

    def _describe_choices(self) -> str:
        position_hint = f"a position from 0 to {len(self.names) - 1} (-1 is the last)"
        if self.header:
            return f"pass {position_hint} or one of {format_names(self.names)}"
        first_cells = format_names(self.first_row.cells, 8)
        return f"it has no header, so pass {position_hint}; its first row is {first_cells}"


def make_row_width_error(path: Path, row: Row, reference_row: Row) -> InputError:
    return InputError(
        f"{path}, line {row.line} has {len(row.cells)} cells but line {reference_row.line} has "
        f"{len(reference_row.cells)}: correct the line, or set the separator with `sep`"
    )


def get_list_name(column_name: str) -> str | None:
    """Return `vector` for `vector[3]`, and None if `column_name` is not a list item."""
    match = re.fullmatch(r"(.+)\[\d+\]", column_name)
    return match[1] if match else None


def make_unique_names(cells: list[str]) -> list[str]:
    """Return a unique name for each header cell: `column i` if empty, `name (2)` if repeated."""
    names: dict[str, None] = {}
    duplicate_counts: Counter[str] = Counter()
    for index, cell in enumerate(cells):
        name = base_name = " ".join(cell.removeprefix("# ").split()) or f"column {index}"
        while name in names:
            duplicate_counts[base_name] += 1
            name = f"{base_name} ({duplicate_counts[base_name] + 1})"
        names[name] = None
    return list(names)
