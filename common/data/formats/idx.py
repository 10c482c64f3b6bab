"""Read IDX, MNIST's format: two zero bytes, a dtype code, ndim, the shape, then the values."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from common.data.files import open_bytes
from common.errors import InputError, check_size

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(header: bytes) -> bool:
    return (
        len(header) >= 4 and header[:2] == b"\0\0" and header[2] in DTYPES and 1 <= header[3] <= 4
    )


def read_idx(path: Path) -> np.ndarray:
    with open_bytes(path) as file:
        magic = file.read(4)
        if not is_idx(magic):
            raise InputError(f"{path} is not an IDX file")
        dtype, ndim = np.dtype(DTYPES[magic[2]]), magic[3]
        shape_bytes = file.read(4 * ndim)
        if len(shape_bytes) < 4 * ndim:
            raise InputError(f"{path} is truncated")
        shape = struct.unpack(f">{ndim}I", shape_bytes)
        if 0 in shape:
            raise InputError(f"{path} contains no data")
        check_size(f"the array in {path}", shape[0], math.prod(shape[1:]))
        expected_bytes = math.prod(shape) * dtype.itemsize
        content = bytearray()  # not preallocated, because the header's sizes are untrusted
        while len(content) <= expected_bytes and (block := file.read(1 << 20)):
            content += block
    if len(content) != expected_bytes:
        error_description = (
            "truncated" if len(content) < expected_bytes else "longer than its header declares"
        )
        raise InputError(
            f"{path} is {error_description}: expected {expected_bytes:,} bytes of data"
        )
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def find_idx_files(directory: Path) -> dict[str, Path]:
    """Return the IDX files in `directory`, keyed as in Keras: x_train, y_train, x_test, y_test."""
    files: dict[str, Path] = {}
    for path in sorted(directory.glob("*idx*")):
        match = re.search(r"(images|labels)[-._]idx", path.name)
        if match is None or path.name.startswith(".") or not path.is_file():
            continue
        subset = "test" if re.search("t10k|test", path.name) else "train"
        key = f"{'x' if match[1] == 'images' else 'y'}_{subset}"
        if files.setdefault(key, path).name != path.name and path.stem != files[key].name:
            raise InputError(
                f"{directory} has both {files[key].name} and {path.name}: "
                "keep one data set per directory"
            )
    return files


def list_idx_files(path: Path) -> dict[str, Path]:
    """Return a directory's IDX files, or an image file and its sibling label file, if any."""
    if path.is_dir():
        return find_idx_files(path)
    labels_path = path.with_name(re.sub(r"images([-._])idx\d", r"labels\1idx1", path.name))
    return (
        {"x": path, "y": labels_path}
        if labels_path != path and labels_path.exists()
        else {"x": path}
    )


def read_idx_arrays(path: Path) -> dict[str, np.ndarray]:
    return {key: read_idx(file) for key, file in list_idx_files(path).items()}
