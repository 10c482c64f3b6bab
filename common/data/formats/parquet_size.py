"""Apply the size limits to Parquet before decompression: a few bytes can encode gigabytes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from common.data.files import MAX_TEXT_BYTES
from common.errors import MAX_CELLS, InputError, check_size

BATCH_ROWS = 4096


@dataclass
class UncompressedSize:
    """Running totals of the uncompressed size of one table's part files."""

    path: Path
    row_count: int = 0
    value_count: int = 0  # each item of a list counts
    text_bytes: int = 0

    def add_file(self, file: BinaryIO, metadata: Any) -> None:
        from pyarrow import parquet

        self.row_count += metadata.num_rows
        check_size(str(self.path), self.row_count, metadata.num_columns)
        text_columns, delta_columns, page_bytes = set(), set(), 0
        for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
            for column_index in range(row_group.num_columns):
                chunk = row_group.column(column_index)
                self.value_count += chunk.num_values
                if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
                    self.text_bytes += (
                        chunk.num_values * metadata.schema.column(column_index).length
                    )
                elif chunk.physical_type == "BYTE_ARRAY":
                    page_bytes += chunk.total_uncompressed_size
                    text_columns.add(chunk.path_in_schema)
                    if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                        delta_columns.add(chunk.path_in_schema)
        self.check_limits(page_bytes)
        # As a dictionary, a repeated string is measured without being copied. pyarrow cannot
        # read the delta encodings that way.
        source = parquet.ParquetFile(file, read_dictionary=sorted(text_columns - delta_columns))
        for batch in source.iter_batches(BATCH_ROWS, columns=text_columns, use_threads=False):
            self.text_bytes += sum(map(count_uncompressed_bytes, batch.columns))
            self.check_limits()

    def check_limits(self, pending_bytes: int = 0) -> None:
        if self.value_count > MAX_CELLS:
            raise InputError(
                f"{self.path} has {self.value_count:,} values; the limit is {MAX_CELLS:,} cells"
            )
        if self.text_bytes + pending_bytes > MAX_TEXT_BYTES:
            raise InputError(
                f"{self.path} decompresses to over {MAX_TEXT_BYTES:,} bytes of text: use fewer rows"
            )


def count_uncompressed_bytes(array: Any) -> int:
    import pyarrow as pa
    from pyarrow import compute

    if pa.types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(count_uncompressed_bytes, array.flatten()))
    return (
        count_uncompressed_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
    )
