"""Read a Parquet file, or a directory of Parquet part files, as one data frame."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from common.console import emit_notice
from common.data.files import open_bytes
from common.data.formats.image_directories import list_files
from common.data.formats.images import is_image_file
from common.data.formats.parquet_size import UncompressedSize
from common.data.tables.cells import format_names
from common.data.tables.readers.frame import FrameSource
from common.errors import InputError, make_missing_extra_error
from common.tasks.labels import INTEGER

PARQUET_MAGIC = b"PAR1\x15"
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_parquet_parts(directory: Path) -> list[Path]:
    """Return the Parquet part files in `directory`, or [] if it contains images.

    Metadata files, which writers prefix with `_`, are skipped.
    """
    files = list_files(directory) if directory.is_dir() else []
    if any(map(is_image_file, files)):
        return []
    return [
        file
        for file in files
        if not any(name[0] == "_" and "=" not in name for name in file.relative_to(directory).parts)
        and is_parquet(file)
    ]


def is_parquet(path: Path) -> bool:
    """Return True if the suffix or the magic bytes match, so that corrupt parts are reported."""
    with open_bytes(path) as file:
        return path.suffix == ".parquet" or file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def read_parquet(path: Path) -> FrameSource:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise make_missing_extra_error(f"{path} is a Parquet file", "parquet") from None
    if (path / "_delta_log").is_dir():
        raise InputError(
            f"{path} is a Delta table, whose files can contain deleted rows: "
            "export it to Parquet or CSV"
        )
    part_files = find_parquet_parts(path) or [path]
    tables, uncompressed_size, categorical_names = [], UncompressedSize(path), set()
    for part_file in part_files:
        try:
            with open_bytes(part_file) as file:
                # In nanoseconds, the default, an INT96 date such as 9999-12-31 overflows.
                source = parquet.ParquetFile(file, coerce_int96_timestamp_unit="us")
                uncompressed_size.add_file(file, source.metadata)
                tables.append(source.read(use_threads=False))
                categorical_names |= find_categorical_names(source)
        except MemoryError:  # pyarrow's MemoryError is also an ArrowException
            raise
        except pa.ArrowNotImplementedError as error:
            raise InputError(
                f"{part_file} has an unsupported type ({error}): convert that column"
            ) from None
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{part_file} is a corrupt Parquet file ({error}): save it again"
            ) from None
    frame_source = FrameSource.from_rows(
        concatenate_parts(path, part_files, tables) if path.is_dir() else tables[0]
    )
    for field in [*frame_source.index, *frame_source.fields]:
        field.is_categorical |= field.name in categorical_names
    return replace(frame_source, path=path)


def find_categorical_names(source: Any) -> set[str]:
    """Return the names of the columns written as categorical; pyarrow restores only string ones."""
    import pyarrow as pa

    pandas_columns = (source.schema_arrow.pandas_metadata or {}).get("columns", [])
    names = {column["name"] for column in pandas_columns if column["pandas_type"] == "categorical"}
    if encoded_schema := (source.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema)))
        names |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    return names


def concatenate_parts(directory: Path, part_files: list[Path], tables: list[Any]) -> Any:
    """Concatenate `tables`, and add a column for each `key=value` directory level."""
    import pyarrow as pa

    partitions = [parse_partition(part_file.relative_to(directory)) for part_file in part_files]
    names_by_part = [{*table.column_names, *keys} for table, keys in zip(tables, partitions)]
    for part_file, part_names in zip(part_files, names_by_part):
        if mismatched_names := sorted(part_names ^ names_by_part[0]):
            raise InputError(
                f"{part_files[0]} and {part_file} differ in the columns "
                f"{format_names(mismatched_names)}: "
                "pass one file, or the directory of one table"
            )
    try:
        combined_table = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"the files in {directory} differ in column types: {error}") from None
    for key in [key for key in partitions[0] if key not in combined_table.column_names]:
        values = [partition[key] for partition in partitions]
        is_integer = all(value is None or INTEGER.fullmatch(value) for value in values)
        chunks = [
            pa.repeat(pa.scalar(partition_value, pa.string()), len(part_table))
            for partition_value, part_table in zip(values, tables)
        ]
        column = pa.chunked_array(chunks)
        combined_table = combined_table.append_column(
            key, column.cast(pa.int64()) if is_integer else column
        )
    emit_notice(
        f"{directory}: read {len(part_files):,} Parquet file(s) as one table", is_routine=True
    )
    return combined_table


def parse_partition(relative_path: Path) -> dict[str, str | None]:
    pairs = [name.split("=", 1) for name in relative_path.parent.parts if "=" in name]
    return {unquote(key): None if text == NULL_PARTITION else unquote(text) for key, text in pairs}
