"""The libsvm format: a label, then index:value for each column that is not zero."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.arrays.sparse import MAX_SPARSE_DENSITY, Matrix, make_csr
from common.console import emit_notice
from common.data.dataset import Dataset, attach_targets
from common.data.schema import Schema, make_numbered_columns
from common.data.tables.cells import LABEL_NA_VALUES, StringColumn, quote
from common.data.tables.dates import is_date
from common.data.tables.numerals import read_numbers
from common.errors import MAX_COLUMNS, InputError, check_size
from common.parallel.threads import make_slices
from common.tasks.labels import RawTargets
from common.tasks.task import Task

LABEL = re.compile(r"[^\s:,;|]+")
PAIR = re.compile(r"(\d+|qid):[^:,;|]+")
LINE = re.compile(r"\s*([^\s:,;|#]+(?![^\s#]))?\s*(?:qid:\S*)?([^#]*)")
BLOCK_PAIRS = 100_000


@dataclass
class LibsvmData:
    labels: StringColumn
    row_indices: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def is_libsvm(lines: list[str]) -> bool:
    """Return True if the first line that has more than a label contains index:value pairs."""
    for line in lines[:1000]:
        tokens = line.partition("#")[0].split(maxsplit=3)
        pairs = tokens[1:] if tokens and LABEL.fullmatch(tokens[0]) else tokens
        if pairs:
            is_timestamp = pairs is not tokens and is_date(line.strip())  # such as 1/2/20 9:00
            return all(map(PAIR.fullmatch, pairs[:2])) and not is_timestamp
    return False


def parse_libsvm(path: Path, lines: list[str]) -> LibsvmData:
    labels, bodies, line_numbers = [], [], []
    for line_number, line in enumerate(lines, 1):
        match = LINE.match(line)
        if match and (match[1] or match[2].strip()):
            labels.append(match[1] or "")
            bodies.append(match[2])
            line_numbers.append(line_number)
    pair_counts = np.array([body.count(":") for body in bodies], int)
    check_size(f"the stored values of {path}", pair_counts.sum(), 1)
    pair_blocks = [np.empty(0, "i8,f8")]
    for block in make_slices(len(bodies), BLOCK_PAIRS // max(1, pair_counts.max(initial=0))):
        if (pairs := read_pairs(bodies[block])) is None:
            raise make_invalid_pair_error(path, bodies[block], line_numbers[block])
        pair_blocks.append(pairs)
    pairs = np.concatenate(pair_blocks)
    label_column = StringColumn.from_strings(
        f"{path}, the label", labels, line_numbers
    ).mask_values(LABEL_NA_VALUES)
    return LibsvmData(
        label_column, np.arange(len(pair_counts)).repeat(pair_counts), pairs["f0"], pairs["f1"]
    )


def read_pairs(bodies: list[str]) -> np.ndarray | None:
    """Return the (index, value) records in `bodies`, or None if any is invalid or repeated."""
    tokens = " ".join(bodies).split()
    try:
        pairs = np.loadtxt(tokens, "i8,f8", None, ":", ndmin=1) if tokens else np.empty(0, "i8,f8")
    except ValueError:
        return None
    column_indices = pairs["f0"]
    if (column_indices < 0).any() or np.isinf(pairs["f1"]).any():
        return None
    row_indices = np.arange(len(bodies)).repeat([body.count(":") for body in bodies])
    keys = np.sort(row_indices << 40 | np.minimum(column_indices, 2**40 - 1))
    return None if (keys[1:] == keys[:-1]).any() else pairs


def make_invalid_pair_error(path: Path, bodies: list[str], line_numbers: list[int]) -> InputError:
    line_number, body = next(
        (number, line_body)
        for number, line_body in zip(line_numbers, bodies)
        if read_pairs([line_body]) is None
    )
    token = next((token for token in body.split() if read_pairs([token]) is None), body.strip())
    return InputError(
        f"{path}, line {line_number}: {quote(token)} is not a libsvm pair: write "
        "index:value, with a finite value and each index once"
    )


def read_training_libsvm(path: Path, lines: list[str], task: Task) -> Dataset:
    pairs = parse_libsvm(path, lines)
    if len(pairs.indices) == 0:
        raise InputError(f"{path} has no index:value pairs")
    first_index = min(1, int(pairs.indices.min()))
    column_count = int(pairs.indices.max()) + 1 - first_index
    if column_count > MAX_COLUMNS:
        check_size(str(path), 1, column_count)
    is_sparse = len(pairs.values) < MAX_SPARSE_DENSITY * column_count * len(pairs.labels.codes)
    is_sparse &= not np.isnan(pairs.values).any()
    columns = make_numbered_columns(column_count, first_index)
    schema = Schema(columns, is_table=True, first_index=first_index, is_sparse=is_sparse)
    X = build_matrix(path, pairs, first_index, schema)
    return attach_targets(Dataset(X, None, schema), parse_targets(pairs.labels, task), task)


def read_libsvm_with_schema(
    path: Path, lines: list[str], schema: Schema, labelled: bool
) -> Dataset:
    pairs = parse_libsvm(path, lines)
    data = Dataset(
        build_matrix(path, pairs, infer_first_index(path, pairs, schema), schema), None, schema
    )
    if not labelled:
        return data
    return attach_targets(data, parse_targets(pairs.labels, schema.task), schema.task)


def infer_first_index(path: Path, pairs: LibsvmData, schema: Schema) -> int:
    """Return the file's first column index, 0 or 1.

    A model trained on libsvm data stores it. For any other model, it is inferred from the indices.
    """
    has_zero, column_count = (pairs.indices == 0).any(), len(schema.columns)
    if schema.is_table and schema.file_columns is None:
        if has_zero and schema.first_index:
            raise InputError(
                f"{path} has index 0, but the model's indices start at 1: renumber the file"
            )
        return schema.first_index
    if has_zero == (pairs.indices == column_count).any() and len(pairs.indices):
        raise InputError(
            f"{path} has ambiguous indices, which may run from 0 to {column_count - 1} or "
            f"from 1 to {column_count}: add 0:0 to a line for the first, "
            f"or {column_count}:0 for the second"
        )
    return 0 if has_zero else 1


def build_matrix(path: Path, pairs: LibsvmData, first_index: int, schema: Schema) -> Matrix:
    row_indices, column_indices, values = (
        pairs.row_indices,
        pairs.indices - first_index,
        pairs.values,
    )
    shape = len(pairs.labels.codes), len(schema.columns)
    if not (in_range := column_indices < shape[1]).all():
        emit_notice(
            f"{path}: ignored {(~in_range).sum():,} values beyond the model's {shape[1]:,} columns"
        )
        row_indices, column_indices, values = (
            row_indices[in_range],
            column_indices[in_range],
            values[in_range],
        )
    if schema.is_sparse:
        indptr = np.searchsorted(row_indices, np.arange(shape[0] + 1)).astype(np.int32)
        return make_csr(
            (np.nan_to_num(values), column_indices.astype(np.int32), indptr), shape=shape
        )
    check_size(f"{path}, as a dense array,", *shape)
    X = np.zeros(shape)
    X[row_indices, column_indices] = values
    return X


def parse_targets(labels: StringColumn, task: Task) -> RawTargets:
    if not task.is_regression:
        return RawTargets(labels.title, labels.values, labels.codes)
    numbers, _ = read_numbers({0: labels}, sep=" ", explicit_decimal=".")
    return RawTargets.from_array(labels.title, numbers[0])
