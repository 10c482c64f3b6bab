"""Classifier factories with fast hyperparameters, and small synthetic datasets."""

import numpy as np
import pytest

from common.storage.model_file import load_model, save_model
from decision_tree import DecisionTree
from logistic_regression import LogisticRegression
from naive_bayes import NaiveBayes
from neural_network import NeuralNetwork
from random_forest import RandomForest
from svm import LSSVM

CLASSIFIERS = {
    "neural_network": lambda **params: NeuralNetwork(hidden=(16,), epochs=60, lr=0.05, **params),
    "logistic_regression": LogisticRegression,
    "adam": lambda **params: LogisticRegression(epochs=100, **params),
    "naive_bayes": NaiveBayes,
    "multinomial": lambda **params: NaiveBayes(mode="multinomial", **params),
    "decision_tree": DecisionTree,
    "random_forest": lambda **params: RandomForest(n_estimators=15, workers=1, **params),
    "svm": LSSVM,
}
SCRIPTS = [name for name in CLASSIFIERS if name not in ("adam", "multinomial")]
each_classifier = pytest.mark.parametrize("make_classifier", CLASSIFIERS.values(), ids=CLASSIFIERS)
each_script = pytest.mark.parametrize("script", SCRIPTS)


def make_blobs(row_count=90, column_count=4, class_count=3, noise_std=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    return 3 * np.eye(class_count, column_count)[y] + rng.normal(
        0, noise_std, (row_count, column_count)
    ), y


def save_and_load(model, directory):
    """Return `model` after a round trip through a model file."""
    with open(directory / "stored.npz", "wb") as file:
        save_model(file, "script", model)
    return load_model(directory / "stored.npz", "script", type(model))
