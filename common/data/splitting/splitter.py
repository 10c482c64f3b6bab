"""Split rows by stratified shuffling, by group, or by time.

Duplicate rows never appear on both sides of a split.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from common.data.dataset import Dataset
from common.data.splitting.duplicates import find_duplicate_groups
from common.data.splitting.time_splits import Split, make_backtests, make_time_series_splits
from common.errors import InputError

FOLD_COUNT = 5
MIN_VALIDATION_ROWS = 30  # a smaller data set gets no validation split
MAX_VALIDATION_ROWS = 3000  # the maximum size of the validation set


@dataclass(frozen=True)
class Splitter:
    """Creates every split of a Dataset: hold-out, cross-validation and hyperparameter search."""

    seed: int = 0

    def make_holdout(self, data: Dataset, test_size: float) -> Split:
        def split_rows(data: Dataset) -> list[Split]:
            if data.times is not None:
                return make_time_series_splits(data, np.array([1 - test_size]))
            if data.groups is not None:
                return [make_group_holdout(data, test_size, self.seed)]
            return [make_stratified_holdout(data.strata, data.row_count, test_size, self.seed)]

        return check_split(data, _split_with_duplicates(split_rows, data)[0])

    def make_folds(self, data: Dataset, fold_count: int = FOLD_COUNT) -> list[Split]:
        return [check_split(data, split) for split in self.make_unchecked_folds(data, fold_count)]

    def make_unchecked_folds(self, data: Dataset, fold_count: int) -> list[Split]:
        def split_rows(data: Dataset) -> list[Split]:
            if data.horizon:
                return make_backtests(data, fold_count)
            if data.times is not None:
                return make_time_series_splits(
                    data, np.arange(1, min(fold_count, data.row_count) + 1) / (fold_count + 1)
                )
            if data.groups is not None:
                return make_group_folds(data, fold_count, self.seed)
            return make_stratified_folds(data.strata, data.row_count, fold_count, self.seed)

        return _split_with_duplicates(split_rows, data)

    def find_duplicates(self, data: Dataset) -> np.ndarray | None:
        """Return the duplicate `groups` for a model's out-of-bag or leave-one-out estimates."""
        return find_duplicate_groups(data)

    def make_validation_split(self, data: Dataset) -> Split:
        """Return a split for early stopping.

        The validation set is empty if there are too few rows, groups or distinct times.
        """
        with suppress(InputError):
            if data.row_count >= MIN_VALIDATION_ROWS:
                return self.make_holdout(data, min(0.15, MAX_VALIDATION_ROWS / data.row_count))
        return np.arange(data.row_count), np.empty(0, int)

    def make_inner_folds(self, data: Dataset, max_count: int = FOLD_COUNT) -> list[Split]:
        """Return up to `max_count` folds that pass `can_train`, possibly none, latest first."""
        for fold_count in range(max_count, 1, -1):
            with suppress(InputError):
                folds = self.make_unchecked_folds(data, fold_count)
                return [fold for fold in reversed(folds) if can_train(data, fold)]
        return []

    def sample(self, data: Dataset, limit: int | None) -> Dataset:
        if not limit or limit >= data.row_count:
            return data
        return data.take(sample_stratified(data.strata, data.row_count, limit, self.seed))


def _split_with_duplicates(
    split_rows: Callable[[Dataset], list[Split]], data: Dataset
) -> list[Split]:
    groups = find_duplicate_groups(data)
    if groups is None:
        return split_rows(data)
    if data.split_type == "shuffled":
        # Split the first row of each group. Its duplicates are assigned to the same set.
        first_indices = np.unique(groups, return_index=True)[1]
        splits = split_rows(replace(data, X=np.empty((data.row_count, 0))).take(first_indices))
        test_masks = [np.isin(groups, test_indices) for _, test_indices in splits]
        return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in test_masks]
    # Merging the groups or times that share duplicates could produce a single group, so the
    # duplicates of test rows are dropped from the training set instead.
    splits = [
        (train_indices[~np.isin(groups[train_indices], groups[test_indices])], test_indices)
        for train_indices, test_indices in split_rows(data)
    ]
    if not all(len(train_indices) for train_indices, _ in splits):
        split_column = data.split_by.get(data.split_type, data.split_type)
        raise InputError(
            f"in the split by {split_column}, every training row is a duplicate of a test row: "
            "pass `test`"
        )
    return splits


def can_train(data: Dataset, split: Split) -> bool:
    """Return False if the training rows have only one class while `data` has several."""
    y = data.strata
    return y is None or (y[split[0]] != y[split[0][0]]).any() or (y == y[0]).all()


def check_split(data: Dataset, split: Split) -> Split:
    if not can_train(data, split):
        split_column = data.split_by.get(data.split_type, data.split_type)
        raise InputError(
            f"the split by {split_column} leaves only the class {data.labels[split[0][0]]} "
            f"to train on: set `{data.split_type}='none'`, or pass `test`"
        )
    return split


def shuffle_groups(data: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return each row's group index, each group's size, and the shuffled groups of each class.

    A group's class is that of its first row.
    """
    assert data.groups is not None
    _, first_indices, group_indices = np.unique(data.groups, return_index=True, return_inverse=True)
    strata = None if data.strata is None else data.strata[first_indices]
    return (
        group_indices,
        np.bincount(group_indices),
        shuffle_classes(strata, len(first_indices), seed),
    )


def make_group_holdout(data: Dataset, test_size: float, seed: int) -> Split:
    """Hold out whole groups, with a fraction of the rows as close to `test_size` as possible."""
    group_indices, group_sizes, groups_by_class = shuffle_groups(data, seed)
    if len(group_sizes) < 2:
        raise InputError("a split by group needs at least 2 groups, got 1: set `group='none'`")
    target_row_count, group_order = (
        test_size * data.row_count,
        merge_proportionally(groups_by_class)[::-1].tolist(),
    )

    def fill_test_groups(test_groups: list[int]) -> list[int]:
        """Extend `test_groups` greedily with each group that fits within `target_row_count`."""
        remaining_row_count, initial_group = (
            target_row_count - group_sizes[test_groups].sum(),
            test_groups[:1],
        )
        for group_index, group_size in zip(group_order, group_sizes[group_order].tolist()):
            if group_size <= remaining_row_count and [group_index] != initial_group:
                test_groups.append(group_index)
                remaining_row_count -= group_size
        return test_groups

    def compute_size_error(test_groups: list[int]) -> float:
        return (
            abs(group_sizes[test_groups].sum() - target_row_count)
            if 0 < len(test_groups) < len(group_sizes)
            else np.inf
        )

    test_groups = fill_test_groups([])
    if compute_size_error(test_groups) > data.row_count / 100:
        # Starting from a large group may reduce the size error.
        test_groups = min(
            [
                test_groups,
                *(
                    fill_test_groups([group_index])
                    for group_index in set(group_order) - set(test_groups)
                ),
            ],
            key=compute_size_error,
        )
    is_test = np.isin(group_indices, test_groups)
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def make_group_folds(data: Dataset, fold_count: int, seed: int) -> list[Split]:
    """Assign each group, largest first, to the fold with the fewest rows of the group's class."""
    group_indices, group_sizes, groups_by_class = shuffle_groups(data, seed)
    if len(group_sizes) < fold_count:
        raise InputError(
            f"{fold_count} folds need {fold_count} groups, got {len(group_sizes)}: reduce `cv`"
        )
    fold_indices, fold_sizes = np.empty(len(group_sizes), int), [0] * fold_count
    for class_groups in groups_by_class:
        class_row_counts = [0] * fold_count
        for group_index in class_groups[
            np.argsort(-group_sizes[class_groups], kind="stable")
        ].tolist():
            fold_indices[group_index] = fold_index = min(
                range(fold_count),
                key=lambda fold_index: (class_row_counts[fold_index], fold_sizes[fold_index]),
            )
            class_row_counts[fold_index] += int(group_sizes[group_index])
            fold_sizes[fold_index] += int(group_sizes[group_index])
    return [
        (
            np.flatnonzero(fold_indices[group_indices] != fold_index),
            np.flatnonzero(fold_indices[group_indices] == fold_index),
        )
        for fold_index in range(fold_count)
    ]


def shuffle_classes(labels: np.ndarray | None, row_count: int, seed: int) -> list[np.ndarray]:
    """Return the shuffled row indices of each class. With `labels=None`, there is one class."""
    order = np.random.default_rng(seed).permutation(row_count)
    if labels is None:
        return [order]
    order = order[np.argsort(labels[order], kind="stable")]
    return np.split(order, np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1)


def sample_stratified(
    labels: np.ndarray | None, row_count: int, sample_size: int, seed: int
) -> np.ndarray:
    """Return `sample_size` sorted row indices. Every class gets one row before any gets two."""
    return np.sort(merge_proportionally(shuffle_classes(labels, row_count, seed))[:sample_size])


def merge_proportionally(indices_by_class: list[np.ndarray]) -> np.ndarray:
    """Interleave the classes' indices so that any contiguous range keeps the class proportions."""
    relative_ranks = np.concatenate(
        [np.arange(len(indices)) / len(indices) for indices in indices_by_class]
    )
    return np.concatenate(indices_by_class)[np.argsort(relative_ranks, kind="stable")]


def make_stratified_holdout(
    labels: np.ndarray | None, row_count: int, test_size: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (training indices, test indices), with every class present in training."""
    class_count = 1 if labels is None else len(np.unique(labels))
    train_indices = sample_stratified(
        labels, row_count, max(class_count, row_count - max(1, round(row_count * test_size))), seed
    )
    if len(train_indices) == row_count:
        raise InputError(f"{row_count} rows are too few for a test split: use `test_size=0`")
    return train_indices, np.setdiff1d(np.arange(row_count), train_indices, assume_unique=True)


def make_stratified_folds(
    labels: np.ndarray | None, row_count: int, fold_count: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return (training indices, test indices) per fold. Single-row classes are never tested."""
    indices_by_class = [
        indices for indices in shuffle_classes(labels, row_count, seed) if len(indices) > 1
    ]
    test_row_count = sum(map(len, indices_by_class))
    if test_row_count < fold_count:
        raise InputError(
            f"`cv={fold_count}` needs at least {fold_count} rows to score, got {test_row_count}"
        )
    fold_indices = np.full(row_count, -1)
    fold_indices[np.concatenate(indices_by_class)] = np.arange(test_row_count) % fold_count
    return [
        (np.flatnonzero(fold_indices != fold_index), np.flatnonzero(fold_indices == fold_index))
        for fold_index in range(fold_count)
    ]


def select_support_rows(
    labels: np.ndarray | None, w: np.ndarray, max_samples: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and weights of the rows that an SVM trains on.

    If `max_samples` is set, draw that many rows, equally from each class, repeating the rows of a
    class that is too small. Otherwise use all rows with nonzero weight.
    """
    row_indices = np.flatnonzero(w)
    labels = None if labels is None else labels[row_indices]
    if max_samples and labels is not None:
        indices_by_class = shuffle_classes(labels, len(row_indices), seed)
        if max_samples < len(indices_by_class):
            raise InputError(
                f"`max_samples` must be at least the class count, {len(indices_by_class)}; "
                f"got {max_samples}"
            )
        rows_per_class, remainder = divmod(
            min(max_samples, len(indices_by_class) * max(map(len, indices_by_class))),
            len(indices_by_class),
        )
        class_samples = [
            row_indices[np.resize(indices, rows_per_class + (class_index < remainder))]
            for class_index, indices in enumerate(indices_by_class)
        ]
        return np.concatenate(class_samples), np.concatenate(
            [w[sample_indices] / w[sample_indices].mean() for sample_indices in class_samples]
        )
    if max_samples:
        row_indices = row_indices[sample_stratified(None, len(row_indices), max_samples, seed)]
    return row_indices, w[row_indices]


def select_left_out_sets(
    row_indices: np.ndarray, split: Split | None, groups: np.ndarray | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the rows on which an SVM selects C, and the sets of rows to leave out together.

    Both are indices into `row_indices`. The sets are the validation rows of `split` if there are
    any, and otherwise each of the `groups`.
    """
    if split and len(validation_indices := np.flatnonzero(np.isin(row_indices, split[1]))):
        return validation_indices, [validation_indices]
    keys = row_indices if groups is None else np.asarray(groups)[row_indices]
    _, group_indices, group_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # A group that contains every row is excluded, because no training rows would remain.
    repeated_groups = np.flatnonzero((group_sizes > 1) & (group_sizes < len(keys)))
    return np.arange(len(keys)), [
        np.flatnonzero(group_indices == group_index) for group_index in repeated_groups
    ]
