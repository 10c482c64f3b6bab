"""The entry points for reading data: detect the format from the content, and call its reader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from common.data.dataset import Dataset, ReadOptions, reject_read_options
from common.data.files import STDIN, open_bytes, read_lines
from common.data.formats.arrays import (
    ARRAY_NAMES,
    Arrays,
    read_arrays_with_schema,
    read_training_arrays,
)
from common.data.formats.idx import find_idx_files, is_idx, list_idx_files, read_idx_arrays
from common.data.formats.image_directories import (
    list_files,
    read_images_with_schema,
    read_training_images,
)
from common.data.formats.images import is_image_file
from common.data.formats.libsvm import is_libsvm, read_libsvm_with_schema, read_training_libsvm
from common.data.formats.npz import read_npz
from common.data.formats.parquet import PARQUET_MAGIC, find_parquet_parts, read_parquet
from common.data.memory import MemorySource
from common.data.schema import Schema
from common.data.tables.matching import read_table_with_schema
from common.data.tables.readers.csv import DelimitedSource
from common.data.tables.readers.csv_rows import parse_separator
from common.data.tables.readers.workbook import is_workbook, read_sheet
from common.data.tables.row_dependence import PredictionSource
from common.data.tables.table import TableSource
from common.data.tables.training import read_training_table
from common.errors import InputError
from common.tasks.labels import infer_label_type
from common.tasks.task import CLASSIFICATION, REGRESSION

MNIST = Path(__file__).parent / "mnist"
DEFAULT_OPTIONS = ReadOptions()
Purpose = Literal["classify", "regress", "generate"]
Format = Literal["idx", "npz", "images", "workbook", "parquet", "text"]

# A Netpbm signature or an early control byte. Testing it first avoids importing Pillow for text.
IMAGE_HEADER_PATTERN = re.compile(rb"P[1-6f]\s|.{0,31}[\0-\x08]", re.S)
ARRAY_FORMATS = ("idx", "npz", "images")
SUPPORTED_FORMATS = "CSV and other delimited text, workbooks, Parquet, libsvm, .npz, IDX and images"
UNSUPPORTED_FORMATS = {  # file signature -> description
    rb"\x93NUM": "a single .npy array, to be saved with numpy.savez(path, x=x, y=y)",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*"|\[\s*[-\d"])': "JSON",
    rb"(?i)(\xef\xbb\xbf)?(%.*\n|\s)*@relation": "an ARFF file",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)": "XML or HTML",
    rb"%PDF-": "a PDF file",
}


@dataclass
class Source:
    """A file or directory to read. Its lines are cached, because a pipe can be read only once."""

    path: Path
    options: ReadOptions

    @cached_property
    def file_format(self) -> Format:
        return detect_format(self.path, self.options)

    @cached_property
    def lines(self) -> list[str]:
        return read_lines(self.path, self.options.encoding)

    @cached_property
    def table(self) -> TableSource | None:
        """The table in this source, or None if its format is not tabular."""
        sep, decimal = self.options.sep, self.options.decimal
        if decimal not in (None, ".", ","):
            raise InputError(f"`decimal` {decimal!r} is not a decimal mark: expected '.' or ','")
        if self.file_format == "workbook":
            return read_sheet(self.path, self.options.sheet)
        if self.file_format == "parquet":
            return read_parquet(self.path)
        if self.file_format == "text" and not is_libsvm(self.lines):
            return DelimitedSource(
                self.path, self.lines, None if sep is None else parse_separator(sep)
            )
        return None

    def read_arrays(self) -> Arrays:
        return (
            read_npz(self.path, ARRAY_NAMES)
            if self.file_format == "npz"
            else read_idx_arrays(self.path)
        )

    def read_with_schema(
        self,
        schema: Schema,
        labelled: bool,
        keep: tuple[str, ...] = (),
        optional_keep: Sequence[str] = (),
    ) -> Dataset:
        """Return the columns of the training `schema`, with targets if `labelled`. `keep` names
        the columns to copy to the output, and `optional_keep` those to copy if they exist."""
        path, options = self.path, self.options
        if self.table:
            return read_table_with_schema(
                self.table, schema, options, labelled, keep, optional_keep
            )
        _reject_keep(keep, path)
        if not schema.is_all_numeric:
            raise InputError(f"the model has text columns, but {path} is numeric: pass a table")
        if schema.file_columns is None:  # otherwise the options were for the training table
            is_text = self.file_format == "text" or schema.is_table
            reject_read_options(replace(options, encoding=None) if is_text else options, str(path))
        if self.file_format == "text":
            return read_libsvm_with_schema(path, self.lines, schema, labelled)
        if self.file_format == "images":
            return read_images_with_schema(path, schema, labelled, raise_on_corrupt=not labelled)
        return read_arrays_with_schema(path, self.read_arrays(), schema, labelled)


def read_training(
    path: Any,
    options: ReadOptions = DEFAULT_OPTIONS,
    task: Purpose = "classify",
    prediction_source: PredictionSource | None = None,
    keep: tuple[str, ...] = (),
) -> Dataset:
    """Return the training data in `path`: a path, a frame, or None for the built-in MNIST.

    The rows of `prediction_source` may determine how a table is split. `keep` names the
    columns to copy to the output.
    """
    target_task = REGRESSION if task == "regress" else CLASSIFICATION
    is_generative = task == "generate"
    if not isinstance(path, str | PathLike | None):
        return MemorySource(path, options).read_training(target_task, prediction_source)
    source = Source(Path(path or MNIST), options)
    if not is_generative and source.table:
        return read_training_table(source.table, options, target_task, prediction_source, keep)
    _reject_keep(keep, source.path)
    if source.file_format in ARRAY_FORMATS:
        reject_read_options(options, f"the arrays in {path}" if path else "the built-in MNIST")
        if source.file_format == "images":
            return read_training_images(source.path, target_task, is_generative)
        arrays = {name.lower(): array for name, array in source.read_arrays().items()}
        data = read_training_arrays(source.path, arrays, target_task, is_generative)
        if source.file_format == "npz" and task == "classify":
            data.schema.label_type = infer_label_type(
                arrays["y_train" if "x_train" in arrays else "y"]
            )
        data.schema.is_mnist = path is None
        return data
    if is_generative:
        raise InputError(
            f"{path} contains no images: pass an .npz file, or a directory of images or IDX files"
        )
    reject_read_options(replace(options, encoding=None), f"the libsvm file {path}")
    return read_training_libsvm(source.path, source.lines, target_task)


def read_with_schema(
    rows: Any, schema: Schema, options: ReadOptions, *, labelled: bool, keep: tuple[str, ...] = ()
) -> Dataset:
    """Return the columns of the training `schema` from `rows`: a path, a frame, records or an
    array. Targets are read if `labelled`. `keep` names the columns to copy to the output."""
    return open_source(rows, options).read_with_schema(schema, labelled, keep)


def open_source(rows: Any, options: ReadOptions) -> Source | MemorySource:
    is_path = isinstance(rows, str | PathLike)
    return Source(Path(rows), options) if is_path else MemorySource(rows, options)


def detect_format(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> Format:
    """Return the format of the file or directory `path`. Raise InputError if it is unsupported."""
    if path.is_dir():
        if find_idx_files(path):
            return "idx"
        return "parquet" if find_parquet_parts(path) else "images"
    if path == STDIN or (path.exists() and not path.is_file()):
        return "text"  # a pipe can be read only once
    with open_bytes(path) as file:
        prefix = file.read(2**16)
    if is_workbook(path, prefix):
        return "workbook"
    if prefix.startswith(PARQUET_MAGIC):
        return "parquet"
    if prefix.startswith(b"PK\x03\x04") or path.suffix.lower() == ".npz":
        return "npz"
    if is_idx(prefix) or "-ubyte" in path.name:
        return "idx"
    if IMAGE_HEADER_PATTERN.match(prefix) and is_image_file(path):
        return "images"
    descriptions = (
        name for pattern, name in UNSUPPORTED_FORMATS.items() if re.match(pattern, prefix)
    )
    description = next(descriptions, None)
    if description or (_has_binary_content(prefix) and not options.encoding):
        raise InputError(
            f"{path} is {description or 'a binary file'}: not a format that handml reads. "
            f"It reads {SUPPORTED_FORMATS}"
        )
    return "text"


def _has_binary_content(prefix: bytes) -> bool:
    """Return True if `prefix` has too many control characters to be text. Only pairs of NUL bytes
    count, because single ones are common in UTF-16."""
    sample = prefix[:4096]
    control_count = len(re.findall(rb"[\x01-\x08\x0e-\x19]|\0\0", sample))
    has_utf16_bom = sample.startswith((b"\xff\xfe", b"\xfe\xff"))
    return control_count > max(4, len(sample) / 50) and not has_utf16_bom


def list_source_files(path: Path) -> list[Path]:
    """Return every path that is opened when `path` is read."""
    if path == STDIN:  # the shell may have redirected it from a file
        return [stdin] if (stdin := Path("/dev/stdin")).is_file() else []
    image_files = filter(is_image_file, list_files(path)) if path.is_dir() else ()
    return [path, *(list_idx_files(path).values() or find_parquet_parts(path) or image_files)]


def _reject_keep(keep: tuple[str, ...], path: Path) -> None:
    if keep:
        raise InputError(f"`keep` requires tabular input, but {path} is not a table: omit `keep`")
