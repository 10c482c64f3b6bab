"""Build a Dataset from the named arrays of an .npz file or of IDX files."""

import math
from pathlib import Path

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset, attach_targets
from common.data.schema import Schema, make_numbered_columns
from common.errors import InputError, check_size
from common.tasks.labels import RawTargets
from common.tasks.task import Task

Arrays = dict[str, np.ndarray]
ARRAY_NAMES = [f"{xy}{suffix}" for xy in "xy" for suffix in ("", "_train", "_test")]


def read_training_arrays(path: Path, arrays: Arrays, task: Task, is_generative: bool) -> Dataset:
    """Build a training Dataset. If `is_generative`, x must be images and y is optional."""
    arrays = {name.lower(): array for name, array in arrays.items()}
    suffix = "_train" if "x_train" in arrays else ""
    labelled = not is_generative or f"y{suffix}" in arrays
    x, raw_targets = select_subset(path, arrays, suffix, labelled)
    X = x.reshape(len(x), -1)
    schema = Schema(make_numbered_columns(X.shape[1]), infer_image_shape(path, x, is_generative))
    if schema.image_shape:
        max_value = 255 if x.dtype == np.uint8 and x.max() > 127 else float(np.nanmax(x))
        schema.white_level = max_value if max_value > 0 else None
    data = Dataset(X, None, schema)
    data = data if raw_targets is None else attach_targets(data, raw_targets, task)
    if "x_test" in arrays and (is_generative or "y_test" in arrays):
        data.test = read_arrays_with_schema(path, arrays, schema, labelled and "y_test" in arrays)
    return data


def read_arrays_with_schema(path: Path, arrays: Arrays, schema: Schema, labelled: bool) -> Dataset:
    arrays = {name.lower(): array for name, array in arrays.items()}
    suffix = next((suffix for suffix in ("_test", "", "_train") if f"x{suffix}" in arrays), "")
    x, raw_targets = select_subset(path, arrays, suffix, labelled)
    X = x.reshape(len(x), -1)
    if X.shape[1] != len(schema.columns):
        raise InputError(
            f"{path} has {X.shape[1]:,} values per row; expected {len(schema.columns):,}"
        )
    if x.ndim > 2 and schema.image_shape and x.shape[1:3] != tuple(schema.image_shape[:2]):
        raise InputError(
            f"{path} has image shape {x.shape[1:]}; expected {tuple(schema.image_shape)}"
        )
    data = Dataset(X, None, schema)
    return data if raw_targets is None else attach_targets(data, raw_targets, schema.task)


def select_subset(
    path: Path, arrays: Arrays, suffix: str, labelled: bool
) -> tuple[np.ndarray, RawTargets | None]:
    """Validate and return x and y for `suffix`: "_train", "_test", or "" for an unsplit file."""
    for name in [f"x{suffix}", f"y{suffix}"] if labelled else [f"x{suffix}"]:
        if name not in arrays:
            raise InputError(
                f"{path} has no {name}, only {', '.join(map(repr, list(arrays)[:8]))}: it needs "
                "x and y, or x_train, y_train, x_test and y_test (in IDX: images and labels)"
            )
    x = arrays[f"x{suffix}"]
    if x.dtype.kind not in "biuf" or x.ndim < 2 or x.size == 0:
        raise InputError(
            f"{path}: x{suffix} is {x.dtype.name} of shape {x.shape}, "
            "but must be numbers of shape (rows, columns) or (images, height, width)"
        )
    check_size(f"x{suffix} in {path}", len(x), x[0].size)
    if x.dtype.kind == "f" and (is_infinite := np.isinf(x)).any():
        emit_notice(
            f"{path}: treated {is_infinite.sum():,} infinite value(s) of x{suffix} as missing"
        )
        x = np.where(is_infinite, np.nan, x)
    if not labelled:
        return x, None

    y = arrays[f"y{suffix}"]
    if y.dtype.kind not in "biufSU" or y.shape not in [(len(x),), (len(x), 1)]:
        raise InputError(
            f"{path}: y{suffix} is {y.dtype.name} of shape {y.shape}, but must contain one label "
            f"for each of the {len(x):,} rows (for one-hot labels, save y.argmax(1))"
        )
    y = y.ravel()
    if y.dtype.kind == "S":
        y = np.char.decode(y, "utf-8", "replace")
    return x, RawTargets.from_array(f"y{suffix} in {path}", y)


def infer_image_shape(path: Path, x: np.ndarray, is_generative: bool) -> tuple[int, ...] | None:
    if x.ndim == 3 or (x.ndim == 4 and x.shape[3] == 1):
        return x.shape[1:3]
    if x.ndim == 4 and x.shape[3] <= 4:
        return x.shape[1:]
    if not is_generative:
        return None
    side_length = math.isqrt(x.shape[1])
    if x.ndim == 2 and side_length * side_length == x.shape[1]:
        return side_length, side_length
    raise InputError(
        f"{path} contains an array of shape {x.shape}, but images are (images, height, width) "
        "or (images, height, width, channels), with up to 4 channels"
    )
