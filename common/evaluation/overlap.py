"""Find training rows in a file given to --test or --predict, which is not split."""

import numpy as np

from common.data.dataset import Dataset
from common.data.splitting.duplicates import hash_rows


def find_repeated_rows(train: Dataset, test: Dataset) -> np.ndarray:
    """Return a mask of the `test` rows that are copies of `train` rows. The mask is all False
    if the matches' targets disagree, as low-cardinality rows can match by chance."""
    train_hashes, first_indices = np.unique(hash_rows(train, test), return_index=True)
    test_hashes = hash_rows(test, train)
    hash_indices = np.searchsorted(train_hashes, test_hashes).clip(max=len(train_hashes) - 1)
    is_repeated = train_hashes[hash_indices] == test_hashes
    matched_labels = train.labels[first_indices[hash_indices[is_repeated]]]
    if not len(matched_labels) or not train.schema.task.has_agreeing_pairs(
        matched_labels, test.labels[is_repeated], train.labels
    ):
        is_repeated[:] = False
    return is_repeated


def count_training_rows(train: Dataset, new_data: Dataset) -> int:
    """Count the rows of `new_data` that were trained on, or 0 if chance explains the matches. With
    no targets, the chance rate is estimated from the duplicates within `train`."""
    train_hashes, occurrence_counts = np.unique(hash_rows(train, new_data), return_counts=True)
    new_hashes = hash_rows(new_data, train)
    match_count = np.isin(new_hashes, train_hashes[occurrence_counts == 1]).sum()
    # The Good-Turing estimate.
    expected_match_count = (
        new_data.row_count * 2 * np.count_nonzero(occurrence_counts == 2) / train.row_count
    )
    if match_count <= expected_match_count + 4 * expected_match_count**0.5:
        return new_data.row_count * (
            new_data.row_count == train.row_count
            and compute_digest(new_data) == compute_digest(train)
        )
    return int(np.isin(new_hashes, train_hashes).sum())


def compute_digest(data: Dataset) -> int:
    """Return an order-independent hash of all rows of `data`, which exposes no single row."""
    return int(hash_rows(data).view(np.uint64).sum())
