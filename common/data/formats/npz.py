"""Read numpy .npz archives without pickle, validating their declared sizes first."""

import math
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from common.errors import MAX_CELLS, InputError

MAX_BYTES = 16 * MAX_CELLS  # all arrays together: two of the largest size, as float64
MAX_DEFLATE_RATIO = 1032  # the maximum compression ratio of DEFLATE


def read_npz(path: Path, names: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Return the arrays listed in `names` (ignoring case), or all arrays if none is listed."""
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if not members:
                raise InputError(f"{path} is a zip file with no arrays: extract it, or save as CSV")
            members = [
                member for member in members if member.filename[:-4].lower() in names
            ] or members
            declared_bytes = sum(member.file_size for member in members)
            if declared_bytes > MAX_DEFLATE_RATIO * Path(path).stat().st_size:
                raise ValueError(f"declared size {declared_bytes:,} exceeds the DEFLATE limit")
            if declared_bytes > MAX_BYTES:
                raise InputError(
                    f"{path} decompresses to {declared_bytes:,} bytes; the limit is {MAX_BYTES:,}"
                )
            return {member.filename[:-4]: read_member(path, archive, member) for member in members}
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory: use fewer rows") from None
    except Exception:  # zipfile, zlib and numpy's header parser each fail in several ways
        raise InputError(f"{path} is corrupt or is not an .npz file") from None


def read_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    name = member.filename[:-4]
    with archive.open(member) as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{path}: {name!r} is an object array, which only pickle can read; "
                "save it again with .astype(float) or .astype(str)"
            )
        cell_count = math.prod(shape)
        if cell_count > MAX_CELLS:
            raise InputError(
                f"{path}: {name!r} has {cell_count:,} cells; the limit is {MAX_CELLS:,}"
            )
        if file.tell() + cell_count * dtype.itemsize != member.file_size:
            raise ValueError(f"shape {shape} does not match the member size {member.file_size:,}")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
