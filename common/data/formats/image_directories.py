"""Read a directory of images with one subdirectory per class, and optional train/test subsets."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.formats import images
from common.data.formats.arrays import read_arrays_with_schema, read_training_arrays
from common.data.formats.digits import convert_to_mnist_digit
from common.data.formats.images import (
    BLACK,
    GREY,
    WHITE,
    flatten_alpha,
    open_image,
    resize_to_array,
)
from common.data.schema import Schema
from common.errors import InputError, check_size
from common.tasks.task import Task

DEFAULT_IMAGE_SIZE = (32, 32)
MAX_NATIVE_SIDE = 64  # in pixels; images of one common size up to this are not resized
SUBSET_PATTERNS = {"train": "train(ing)?", "val": "val(id|idation)?|dev", "test": "test(ing)?|eval"}


def list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, excluding hidden ones and symlink loops."""
    entries = sorted(
        entry for entry in directory.iterdir() if not entry.name.startswith((".", "__MACOSX"))
    )
    return [
        entry
        for entry in entries
        if entry.is_file() or (entry.is_dir() and not is_symlink_loop(entry))
    ]


def is_symlink_loop(directory: Path) -> bool:
    return directory.is_symlink() and directory.parent.resolve().is_relative_to(directory.resolve())


def list_files(path: Path) -> list[Path]:
    return (
        [file for entry in list_entries(path) for file in list_files(entry)]
        if path.is_dir()
        else [path]
    )


def list_subdirectories(path: Path) -> list[Path]:
    return list(filter(Path.is_dir, list_entries(path))) if path.is_dir() else []


def find_subsets(directory: Path) -> dict[str, Path]:
    """Return the "train", "val" and "test" subdirectories by subset name, or {} if not split.

    A `train` directory that directly contains images, next to `bus` and `car`, is a class.
    """
    subdirectories, subsets = list_subdirectories(directory), dict[str, Path]()
    for entry in subdirectories:
        for subset, pattern in SUBSET_PATTERNS.items():
            if re.search(rf"(?<![a-z])({pattern})(_?set|_?data)?(?![a-z])", entry.name.casefold()):
                subsets.setdefault(subset, entry)
                break
    if "train" not in subsets or not (
        len(subsets) == len(subdirectories) or list_subdirectories(subsets["train"])
    ):
        return {}
    for candidate in list_entries(directory):
        if candidate not in subsets.values() and any(
            map(images.is_image_file, list_files(candidate))
        ):
            emit_notice(
                f"{directory}: skipped {candidate.name}, which is not named train, val or test"
            )
    return subsets


def read_training_images(directory: Path, task: Task, is_generative: bool) -> Dataset:
    subsets = find_subsets(directory)
    train_directories, test_directory = [subsets.get("train", directory)], subsets.get("test")
    if test_directory and not is_generative and not list_subdirectories(test_directory):
        emit_notice(
            f"{test_directory} has no class subdirectories, so it is not scored: "
            "use it with `predict`"
        )
        test_directory = None
    if "val" in subsets:
        role = "added to the training set" if test_directory else "the test set"
        emit_notice(f"the validation directory {subsets['val']} is {role}")
        train_directories, test_directory = (
            ([*train_directories, subsets["val"]], test_directory)
            if test_directory
            else (train_directories, subsets["val"])
        )
    label_by_file = {
        file: label
        for subset_directory in train_directories
        for file, label in list_labelled_images(subset_directory, not is_generative).items()
    }
    files = list(label_by_file)
    check_size(
        f"the images in {directory}", len(files), DEFAULT_IMAGE_SIZE[0] * DEFAULT_IMAGE_SIZE[1] * 3
    )

    sampled_images = filter(None, map(open_image, files[:: len(files) // 100 + 1]))
    image_sizes = {image.size[::-1] for image in sampled_images}
    image_size = (
        image_sizes.pop()
        if len(image_sizes) == 1 and max(*image_sizes) <= MAX_NATIVE_SIDE
        else DEFAULT_IMAGE_SIZE
    )
    has_invisible_image = False

    def preprocess(image: Any) -> np.ndarray:
        nonlocal has_invisible_image
        has_invisible_image = has_invisible_image or images.is_invisible_on_white(image)
        return resize_to_array(
            flatten_alpha(image, background, keep_precision=True), (*image_size, 3)
        )

    for background in WHITE, GREY:  # noqa: B007  # grey shows both light and dark shapes
        x, files = read_images(directory, files, preprocess)
        if not has_invisible_image:
            break
    arrays = {"x": x[..., 0] if (x == x[..., :1]).all() else x}
    if all(label_by_file.values()):
        arrays["y"] = np.array([label_by_file[file] for file in files])
    data = read_training_arrays(directory, arrays, task, is_generative)
    schema = data.schema
    schema.white_level, schema.background = 255, background
    schema.has_high_bit_depth = x.dtype != np.uint8
    if test_directory:
        data.test = read_images_with_schema(
            test_directory,
            schema,
            "y" in arrays and bool(list_subdirectories(test_directory)),
            False,
        )
    return data


def read_images_with_schema(
    path: Path, schema: Schema, labelled: bool, raise_on_corrupt: bool
) -> Dataset:
    """Read the images in `path`, converted to the size, channels and value range of `schema`."""
    shape, white_level = schema.image_shape, schema.white_level
    if not shape or not white_level:
        raise InputError(f"{path} contains images, but the model was not trained on images")
    subsets = find_subsets(path) if labelled else {}
    subset_path = subsets.get("test") or subsets.get("val") or subsets.get("train") or path
    label_by_file = (
        list_labelled_images(subset_path, needs_labels=True)
        if labelled
        else dict.fromkeys(list_images(subset_path), "")
    )
    check_size(f"the images in {path}", len(label_by_file), len(schema.columns))

    def preprocess(image: Any) -> np.ndarray:
        if schema.is_mnist:
            background = BLACK if images.is_invisible_on_white(image) else WHITE
            return convert_to_mnist_digit(flatten_alpha(image, background))
        return resize_to_array(
            flatten_alpha(image, schema.background, schema.has_high_bit_depth), shape
        )

    x, files = read_images(subset_path, list(label_by_file), preprocess, raise_on_corrupt)
    arrays = {"x": x if white_level == 255 else x * np.float32(white_level / 255)}
    arrays["y"] = np.array([label_by_file[file] for file in files])
    data = read_arrays_with_schema(path, arrays, schema, labelled)
    return replace(data, passthrough_columns={"file": list(map(str, files))})


def list_images(path: Path) -> list[Path]:
    files = list_files(path)
    image_files = list(filter(images.is_image_file, files))
    if not image_files:
        raise InputError(f"{path} is a directory with no images and no IDX files: pass a data file")
    if skipped_count := len(files) - len(image_files):
        emit_notice(f"{path}: skipped {skipped_count:,} file(s) that are not images")
    return image_files


def list_labelled_images(directory: Path, needs_labels: bool) -> dict[Path, str]:
    """Map each image file to its label: its subdirectory's name, or "" for unlabelled data."""
    files = list_images(directory)
    relative_parts = {
        file: file.relative_to(directory).parts for file in files if directory.is_dir()
    }
    relative_parts = {file: names for file, names in relative_parts.items() if len(names) > 1}
    if not relative_parts and needs_labels:
        raise InputError(f"{directory} has no labels: put each class's images in a subdirectory")
    if not relative_parts or (len(relative_parts) < len(files) and not needs_labels):
        return dict.fromkeys(files, "")
    nested_directories = {names[:2] for names in relative_parts.values() if len(names) > 2}
    flat_classes = {names[0] for names in relative_parts.values() if len(names) == 2}
    for name in sorted({class_name for class_name, _ in nested_directories} - flat_classes):
        if sum(class_name == name for class_name, _ in nested_directories) > 1:
            raise InputError(
                f"{directory / name} contains directories of images, so it is not one class: pass "
                "that directory, name the subsets train and test, or flatten its subdirectories"
            )
    if unlabelled_count := len(files) - len(relative_parts):
        emit_notice(
            f"{directory}: skipped {unlabelled_count:,} image(s) outside the class subdirectories"
        )
    return {file: names[0] for file, names in relative_parts.items()}


def read_images(
    path: Path,
    files: list[Path],
    preprocess: Callable[[Any], np.ndarray],
    raise_on_corrupt: bool = False,
) -> tuple[np.ndarray, list[Path]]:
    """Return the preprocessed images as one array, and the files that were readable."""
    array_by_file = {file: preprocess(image) for file in files if (image := open_image(file))}
    corrupt_files = [file for file in files if file not in array_by_file]
    if corrupt_files and (raise_on_corrupt or not array_by_file):
        raise InputError(f"{corrupt_files[0]} is corrupt or truncated: replace or remove it")
    if corrupt_files:
        emit_notice(
            f"{path}: skipped {len(corrupt_files):,} corrupt image(s), such as {corrupt_files[0]}"
        )
    return np.array(list(array_by_file.values())), list(array_by_file)
