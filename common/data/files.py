"""Open plain or gzipped files, raising InputError with the path for any read failure."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from common.errors import MAX_CELLS, InputError

STDIN = Path("-")
GZIP_MAGIC = b"\x1f\x8b"
MAX_TEXT_BYTES = 4 * MAX_CELLS
BYTES_PER_LINE = 64  # memory overhead of one str object


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(os.dup(0) if path == STDIN else path, "rb") as file:
            is_gzipped = file.peek(2).startswith(GZIP_MAGIC)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_gzipped else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is corrupt or truncated") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_lines(path: Path, encoding: str | None) -> list[str]:
    """Return the lines of a text file, including their line endings."""
    lines, remaining_bytes = [], MAX_TEXT_BYTES
    try:
        with (
            open_bytes(path) as file,
            io.TextIOWrapper(file, encoding or "utf-8-sig", newline="") as text,
        ):
            # Read in bounded blocks, so that an endless line is rejected before memory runs out.
            while remaining_bytes > 0 and (
                block := text.read(2**20) + text.readline(remaining_bytes)
            ):
                if "\0" in block:
                    raise UnicodeError
                block_lines = io.StringIO(block, newline="").readlines()
                lines += block_lines
                remaining_bytes -= len(block) + BYTES_PER_LINE * len(block_lines)
    except LookupError:
        raise InputError(f"`encoding` {encoding} is unknown: try cp1252 or utf-16") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text: "
            "set `encoding` (such as cp1252 or utf-16), or save it as UTF-8 CSV"
        ) from None
    if remaining_bytes <= 0:
        raise InputError(f"{path} exceeds {MAX_TEXT_BYTES:,} bytes as text: use fewer rows")
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")  # most named encodings keep a byte-order mark
    return lines
