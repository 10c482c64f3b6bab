"""The speed benchmark's inputs, as float32 for both handml and scikit-learn."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_classification

from common.data.sources import read_training
from common.data.splitting.splitter import Splitter, make_stratified_holdout
from common.features.factory import make_preprocessor
from common.features.images import ImagePreprocessor
from common.features.pipeline import ModelTraits, Recipe
from common.features.recipes import choose_recipe

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist
TABLE_SHAPES = {  # training rows, test rows, columns, classes
    "1,000x20": (1_000, 250, 20, 3),
    "20,000x16": (20_000, 10_000, 16, 26),
    "600,000x50": (600_000, 100_000, 50, 5),
}
DATASET_NAMES = [*TABLE_SHAPES, "mnist-lda50", "mnist-pixels", "fashion-lda50", "fashion-pixels"]


@dataclass
class Split:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def limit_training_rows(self, row_count: int) -> "Split":
        return Split(self.X[:row_count], self.y[:row_count], self.X_test, self.y_test)


def generate_table(
    row_count: int, test_row_count: int, column_count: int, class_count: int, seed: int
) -> Split:
    X, y = make_classification(
        row_count + test_row_count,
        column_count,
        n_informative=min(12, column_count),
        n_classes=class_count,
        class_sep=1.5,
        random_state=seed,
    )
    train_indices, test_indices = make_stratified_holdout(y, len(y), test_row_count / len(y), seed)
    X = ((X - X[train_indices].mean(axis=0)) / X[train_indices].std(axis=0)).astype(np.float32)
    return Split(X[train_indices], y[train_indices], X[test_indices], y[test_indices])


def load_dataset(name: str, fashion_directory: Path, seed: int = 0) -> Split:
    if name in TABLE_SHAPES:
        return generate_table(*TABLE_SHAPES[name], seed)
    data = read_training(fashion_directory if name.startswith("fashion") else None)
    assert data.test
    if name.endswith("pixels"):
        X, X_test = data.X / np.float32(255), data.test.X / np.float32(255)
    else:
        preprocessor = ImagePreprocessor(
            Recipe("lda", 50, deskew=name.startswith("mnist")), data.schema, ModelTraits()
        )
        X, X_test = preprocessor.fit_transform(data, 0), preprocessor.transform(data.test)
    return Split(X, data.labels, X_test, data.test.labels)


def extract_default_features(
    script: str, model: Any, path: Path | None, max_rows: int | None
) -> Split:
    """Return the features that `script` computes by default, for MNIST or the images at `path`."""
    data = read_training(path)
    assert data.test
    train, test = (Splitter().sample(subset, max_rows) for subset in (data, data.test))
    recipe = choose_recipe(data.schema, import_module(script).RECIPE, {}, model)
    preprocessor = make_preprocessor(recipe, data.schema, model)
    return Split(
        preprocessor.fit_transform(train, 0),
        train.labels,
        preprocessor.transform(test),
        test.labels,
    )
