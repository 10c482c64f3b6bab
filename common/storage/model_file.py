"""Save and load a trained model as one .npz file, without pickle.

The entry `header` is JSON that describes a tree of objects, each by its tag and its fields
(see models/serializable.py). Each array is a separate entry.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from common.arrays.sparse import is_sparse, make_csr
from common.data.formats.npz import read_npz
from common.errors import InputError
from common.models.serializable import CLASSES_BY_TAG, Serializable
from common.storage.migrations import FORMAT_VERSION, migrate
from common.storage.records import Record, map_records
from common.storage.writing import write_arrays

Contents = TypeVar("Contents", bound=Serializable)
Arrays = dict[str, np.ndarray]


def save_model(file: IO[bytes], script: str, contents: Serializable) -> None:
    """Write `contents` to `file`, with the name of the `script` that trained it and a checksum."""
    arrays: Arrays = {}
    header = {"format": FORMAT_VERSION, "script": script, "contents": _pack_value(contents, arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    write_arrays(file, {"checksum": compute_checksum(arrays), **arrays})


def load_model(path: Path, script: str, expected_type: type[Contents]) -> Contents:
    """Return the validated contents of the model file at `path`, migrated to the current format.
    Raise InputError unless it is intact, was saved by `script`, and holds an `expected_type`."""
    arrays = read_npz(path)
    version, saved_script, packed_contents = _read_header(path, arrays)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, but this handml version supports formats up to "
            f"{FORMAT_VERSION}: upgrade handml"
        )
    if not np.array_equal(arrays.pop("checksum", []), compute_checksum(arrays)):
        raise InputError(f"{path} is corrupt (checksum mismatch): restore it from a backup")
    if saved_script != script:
        raise InputError(f"{path} was saved by another script: use {saved_script}.py")
    try:
        with np.errstate(all="ignore"):
            contents = map_records(
                _build_object, migrate(_unpack_value(packed_contents, arrays), version)
            )
        if not isinstance(contents, expected_type):
            raise InputError(f"expected {expected_type.__name__}, got {type(contents).__name__}")
    except InputError as error:  # raised by field validation
        raise InputError(f"{path} is corrupt or incomplete ({error}): retrain the model") from None
    except Exception as error:
        error.add_note(f"Raised while loading {path}, whose checksum is valid.")
        raise
    return contents


def read_header_script(path: Path) -> str:
    """Return the name of the script that saved the model file at `path`."""
    return _read_header(path, read_npz(path, ["header"]))[1]


def _read_header(path: Path, arrays: Arrays) -> tuple[int, str, Any]:
    """Return the format version, the script name and the packed contents."""
    with suppress(KeyError, ValueError, RecursionError):
        match json.loads(arrays["header"].tobytes()):
            case {"format": int(version), "script": str(script), **other_fields} if version > 0:
                return version, script, other_fields.get("contents")
    raise InputError(f"{path} is corrupt, or is not a model written by `save`")


def _pack_value(value: Any, arrays: Arrays) -> Any:
    """Return `value` in JSON-serializable form. Its arrays are added to `arrays`, by name."""
    match value:
        case np.ndarray():
            name = f"array_{len(arrays)}"
            arrays[name] = np.array(value.tolist()) if value.dtype == object else value
            return {"array": name}
        case Serializable():
            return {
                "class": value.tag,
                "fields": {
                    key: _pack_value(item, arrays)
                    for key, item in value.get_parameter_values().items()
                },
                "learned": {
                    key: _pack_value(item, arrays) for key, item in value.get_saved_values().items()
                },
            }
        case dict():
            return {"dict": _pack_value(list(value.items()), arrays)}
        case tuple():
            return {"tuple": _pack_value(list(value), arrays)}
        case list():
            return [_pack_value(item, arrays) for item in value]
        case np.generic():
            return value.item()
        case _ if is_sparse(value):
            return {
                "sparse": _pack_value(
                    [value.data, value.indices, value.indptr, value.shape], arrays
                )
            }
    return value


def _unpack_value(value: Any, arrays: Arrays) -> Any:
    """Return the value that `_pack_value` serialized, with a Record for each object."""
    match value:
        case {"array": name}:
            return arrays[name]
        case {"class": tag, "fields": parameters, "learned": learned_values}:
            return Record(
                tag,
                {
                    key: _unpack_value(item, arrays)
                    for key, item in (parameters | learned_values).items()
                },
            )
        case {"sparse": components}:
            *csr_arrays, shape = _unpack_value(components, arrays)
            matrix = make_csr(tuple(csr_arrays), shape=shape)
            matrix.check_format()  # scipy's compiled routines do not check index bounds
            return matrix
        case {"dict": items}:
            return dict(_unpack_value(items, arrays))
        case {"tuple": items}:
            return tuple(_unpack_value(items, arrays))
        case list():
            return [_unpack_value(item, arrays) for item in value]
    return value


def _build_object(record: Record) -> Serializable:
    """Return a validated instance of the class that `record.tag` names."""
    if record.tag not in CLASSES_BY_TAG:
        raise InputError(f"unknown class tag {record.tag!r}")
    # As pickle does, skip __init__: its defaults would hide a parameter missing from the file.
    instance = object.__new__(CLASSES_BY_TAG[record.tag])
    vars(instance).update(record.fields)
    instance.validate_fields()
    return instance


def compute_checksum(arrays: Arrays) -> np.ndarray:
    """Return a SHA-256 digest of all `arrays`. Unlike the zip format's per-entry CRC, it detects
    an entry that was rewritten, swapped or removed."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
