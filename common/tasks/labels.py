"""Convert the raw targets of a file to class labels, preserving their original form."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np

from common.console import emit_notice
from common.errors import MAX_CLASSES, InputError, check_size

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # only text that str(int(text)) reproduces
# A comma before exactly three digits may be a thousands separator, so the label stays text.
NUMERAL = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})((\.|,(?!\d{3}$))[0-9]*)?([eE][+-]?[0-9]{1,2})?")
MAX_FRACTIONAL_CLASSES = 20  # admits ratings in steps of 0.5, but not continuous targets
MAX_NUMERIC_CLASSES = 100


@dataclass
class RawTargets:
    title: str  # names the target in messages
    values: list  # the distinct values: text, numbers or booleans
    codes: np.ndarray  # (rows,) indices into `values`; -1 means missing
    is_categorical: bool = False  # declared categorical by the user, even if numeric

    @classmethod
    def from_array(cls, title: str, y: np.ndarray) -> Self:
        is_present = np.isfinite(y) if y.dtype.kind == "f" else np.ones(len(y), bool)
        if y.dtype.kind == "U":  # astype(str) turns missing values into these strings
            is_present = ~np.isin(y, ["", "nan", "NaN", "<NA>"])
        codes = np.full(len(y), -1)
        values, codes[is_present] = np.unique(y[is_present], return_inverse=True)
        return cls(title, values.tolist(), codes)


def canonicalize_label(label: object) -> str:
    """Return the canonical form of `label`: 1, +1 and 1.0 are equal, but 007 and 7 differ."""
    text = str(label).strip()
    if not NUMERAL.fullmatch(text):
        return text
    return format(Decimal(text.replace(",", ".")).normalize() + 0, "f")  # + 0 turns -0 into 0


@np.errstate(over="ignore")
def shorten_float32(text: str) -> str:
    """Undo the widening of a float32 to a float64, which turns 0.1 into 0.10000000149011612."""
    if "." not in text or not NUMERAL.fullmatch(text):
        return text
    float32_value = np.float32(text)
    return str(float32_value) if float(float32_value) == float(text) else text


def convert_to_labels(raw: RawTargets) -> np.ndarray:
    """Return one label per row, merging equivalent forms of a class such as 1 and 1.0.

    Labels are integers if the conversion preserves their text, and strings otherwise.
    """
    values, codes, title = raw.values, raw.codes, raw.title
    if isinstance(values[0], bool):
        return np.array(values)[codes]
    values = values[: 10 * MAX_CLASSES]  # limits the run time; more values are rejected below
    keys = list(values) if raw.is_categorical else [canonicalize_label(value) for value in values]
    class_keys = dict.fromkeys(keys)
    fractional_labels = [text for text in class_keys if re.fullmatch(r"-?\d+\.\d+", text)]
    max_fractional_count = min(MAX_FRACTIONAL_CLASSES, max(len(codes) // 2, 4))
    if len(fractional_labels) > max_fractional_count and not raw.is_categorical:
        raise InputError(
            f"{title} has many fractional values, such as {fractional_labels[0]}, so it is "
            "continuous: choose another target, or set `regression=True`"
        )
    if len(class_keys) > MAX_CLASSES or len(values) <= codes.max():
        raise InputError(
            f"{title} has {codes.max() + 1:,} distinct labels; the limit is {MAX_CLASSES:,} "
            "classes: choose another target, or merge labels"
        )
    labels = keys
    if isinstance(values[0], str):
        shortest_text_by_key = dict(sorted(zip(keys, values), key=lambda pair: -len(pair[1])))
        labels = [shortest_text_by_key[key] for key in keys]
        if merged_pairs := [(text, label) for text, label in zip(values, labels) if text != label]:
            merge_text = f"treated {merged_pairs[0][0]!r} and {merged_pairs[0][1]!r} as one class"
            emit_notice(f"{title}: {merge_text}; list the target in `categorical` to keep both")
    if all(INTEGER.fullmatch(text) for text in labels):
        return np.array([int(text) for text in labels])[codes]
    return make_text_labels(labels, codes, title)


def reject_count_targets(raw: RawTargets) -> None:
    """Raise InputError if numeric labels have too many distinct or rare values to be classes."""
    if len(raw.values) <= 30 or not all(map(NUMERAL.fullmatch, raw.values[:1000])):
        return
    rare_count = np.count_nonzero(np.bincount(raw.codes[raw.codes >= 0]) <= 2)
    if len(raw.values) > MAX_NUMERIC_CLASSES or rare_count > len(raw.values) / 5:
        raise InputError(
            f"{raw.title} has {len(raw.values):,} distinct numbers, which suggests regression: set "
            "`regression=True`, or list the target in `categorical` if they are classes"
        )


def match_classes(raw: RawTargets, classes: list) -> np.ndarray:
    """Return a test set's labels in the form and type of the training labels, `classes`."""
    values, codes, title = raw.values, raw.codes, raw.title
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"{title} has {len(values):,} distinct labels; the limit is {MAX_CLASSES:,}"
        )
    label_by_key = {canonicalize_label(label): label for label in classes}
    if sorted(map(str, classes)) == ["False", "True"] or isinstance(classes[0], bool):
        label_by_key |= {normalize_label(label): label for label in classes}  # also 0 and 1
    keys = [canonicalize_label(value) for value in values]
    if isinstance(classes[0], str):
        class_set = set(classes)
        labels = [
            text if text in class_set else label_by_key.get(key, key)
            for text, key in zip(values, keys)
        ]
        return make_text_labels(labels, codes, title)

    label_by_key |= {
        key: int(key) for key in keys if key not in label_by_key and INTEGER.fullmatch(key)
    }
    unmatched_keys = [key for key in keys if key not in label_by_key]
    if len(unmatched_keys) == len(keys):
        raise InputError(
            f"{title} has labels such as {unmatched_keys[0]!r}, but the training data has labels "
            f"such as {classes[0]}: use the same labels in both"
        )
    # An integer array cannot store text, so assign an unused integer to each unmatched label.
    for key in unmatched_keys:
        label_by_key[key] = min(0, *label_by_key.values()) - 1
        emit_notice(
            f"{title}: the label {key!r} is not in the training data; shown as {label_by_key[key]}"
        )
    return np.array([label_by_key[key] for key in keys])[codes]


def make_text_labels(labels: list[str], codes: np.ndarray, title: str) -> np.ndarray:
    check_size(f"the text of {title}", len(codes), max(map(len, labels)))
    return np.array(labels)[codes]


def infer_label_type(labels: np.ndarray) -> str | None:
    """Return the name of the labels' numpy dtype, or None if they are of mixed or other types."""
    if labels.dtype == object:
        label_by_type = {type(label): label for label in labels}
        if len({isinstance(label, str) for label in label_by_type.values()}) != 1:
            return None
        labels = np.array(list(label_by_type.values()))
        if len(label_by_type) > 1 and label_by_type.keys() & {bool, np.bool_}:
            return None
    if labels.dtype.kind == "U":
        return "str"
    return labels.dtype.name if labels.dtype.kind in "biufM" else None


def cast_labels(labels: np.ndarray, label_type: str | None) -> np.ndarray:
    """Convert a model's labels, which are integers or text, to `Schema.label_type`."""
    if label_type == "bool":
        return labels.astype(str) == "True"
    return labels if label_type is None else labels.astype(label_type)


def normalize_label(label: object) -> str:
    """Return a key that ignores letter case and, as Python does, equates True with 1."""
    key = canonicalize_label(shorten_float32(str(label))).casefold()
    return {"false": "0", "true": "1"}.get(key, key)


def resolve_class(name: Any, classes: list) -> Any:
    """Return the label in `classes` that `name`, the value of `positive`, refers to."""
    for make_key in str, normalize_label:
        if matches := [label for label in classes if make_key(label) == make_key(name)]:
            return matches[0]
    raise InputError(f"`positive` {name} is not a class: use {' or '.join(map(str, classes[:9]))}")
