"""Write files atomically, with permissions no wider than those of their source files."""

import errno
import io
import os
import stat
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from common.errors import InputError

DESCRIPTOR_DIRECTORY = Path("/dev/fd")


@contextmanager
def open_atomic(path: Path, source_paths: Sequence[Path] = ()) -> Iterator[IO[bytes]]:
    """Yield a temporary file in the directory of `path`, and rename it to `path` on success.

    A full disk or a killed process leaves an existing file intact. Users who cannot read all the
    `source_paths` cannot read the new file. A stream (see `is_stream`) is written directly.
    """
    if is_stream(path):
        sys.stdout.flush()
        descriptor = find_open_descriptor(path)
        with open(path, "wb") if descriptor is None else open(os.dup(descriptor), "wb") as stream:
            yield stream
        return
    target_path = resolve_path(path)
    temp_path = target_path.with_name(f".handml-{os.urandom(6).hex()}.tmp")
    try:
        temp_path.touch(exist_ok=False)  # probe the default mode and group with an empty file
        mode = stat.S_IMODE((target_path if target_path.exists() else temp_path).stat().st_mode)
        mode &= ~_compute_denied_permissions(source_paths, temp_path)
        temp_path.unlink()
        with open(temp_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(PermissionError):  # some file systems do not support modes
                temp_path.chmod(mode)  # restore the bits that the umask cleared
            yield file
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(target_path)
    except OSError as error:
        raise InputError(f"could not write {path}: {error.strerror or error}") from None
    finally:
        temp_path.unlink(missing_ok=True)


def resolve_path(path: Path) -> Path:
    """Return `path` with symlinks resolved. Raise InputError for a symlink loop, where Path.resolve
    raises RuntimeError or, from Python 3.13, returns the link itself."""
    resolved_path = Path(os.path.realpath(path))
    try:
        resolved_path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"cannot resolve {path}: {error.strerror}") from None
    return resolved_path


def _compute_denied_permissions(source_paths: Sequence[Path], output_path: Path) -> int:
    """Return the permission bits to clear on `output_path`: those of its group, or of others, if
    that class of user cannot read all `source_paths`. A source is also unreadable if a parent
    directory denies search permission, unless that directory contains `output_path` too."""
    denied_bits, group_id = 0, output_path.stat().st_gid
    directories = {directory for source in source_paths for directory in source.resolve().parents}
    for path in [*source_paths, *filter(Path.exists, directories - set(output_path.parents))]:
        status = path.stat()
        others_bit = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
        group_bit = others_bit << 3 if status.st_gid == group_id else others_bit
        if not status.st_mode & group_bit:
            denied_bits |= stat.S_IRWXG
        if not status.st_mode & others_bit:
            denied_bits |= stat.S_IRWXO
    return denied_bits


def find_open_descriptor(path: Path) -> int | None:
    """Return the inherited file descriptor that refers to `path`, or None. After `>> log`, for
    example, /dev/stdout is the log, and reopening or replacing it would discard its contents."""
    is_descriptor_path = (
        path.name.isdecimal() and resolve_path(path.parent) == DESCRIPTOR_DIRECTORY.resolve()
    )
    named_descriptors = [int(path.name)] if is_descriptor_path else []
    for descriptor in [1, 2, *named_descriptors]:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(path: Path) -> bool:
    """Return True if `path` is a pipe, a device or an open descriptor, which is never replaced."""
    return path.exists() and (not path.is_file() or find_open_descriptor(path) is not None)


def write_arrays(file: IO[bytes], arrays: Mapping[str, Any]) -> None:
    """Write `arrays` to `file` as an .npz archive at compression level 1. The archive is built in
    memory, because zipfile seeks and `file` may be a stream."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    file.write(buffer.getbuffer())


def is_same_file(path: Path, other_path: Path) -> bool:
    """Return True if both paths refer to the same file, which need not exist yet."""
    if path.exists() or other_path.exists():
        return path.exists() and other_path.exists() and path.samefile(other_path)
    return resolve_path(path) == resolve_path(other_path)
