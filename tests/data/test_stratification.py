"""Stratified holdout splits, folds and samples."""

import numpy as np

from common.data.splitting.splitter import (
    make_stratified_folds,
    make_stratified_holdout,
    sample_stratified,
)


def test_holdout_is_stratified_and_trains_on_singleton_class():
    y = np.array(list("a" * 10 + "b" + "c" * 10))
    train_indices, test_indices = make_stratified_holdout(y, 21, 0.2, 0)
    assert sorted(y[test_indices]) == list("aacc") and sorted(
        [*train_indices, *test_indices]
    ) == list(range(21))


def test_folds_are_stratified_and_train_on_singleton_class():
    y = np.array(list("a" * 10 + "b" + "c" * 10))
    splits = make_stratified_folds(y, 21, 5, 0)
    assert all(
        10 in train_indices and sorted(y[test_indices]) == list("aacc")
        for train_indices, test_indices in splits
    )
    assert len(set(np.concatenate([test_indices for _, test_indices in splits]))) == 20


def test_stratified_sample_includes_singleton_class():
    y = np.array(list("a" * 10 + "b" + "c" * 10))
    assert sorted(y[sample_stratified(y, 21, 5, 0)]) == list("aabcc")
