"""scikit-learn's counterpart of each model, with matching parameters and fastest thread count."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from common.parallel.cores import count_usable_cores


def ignore_convergence_warnings() -> None:
    """Silence the peers' iteration-limit warnings: the benchmark includes that limit."""
    warnings.simplefilter("ignore", ConvergenceWarning)


def make_matching_peer(model: Any) -> Any:
    """Return the scikit-learn estimator with the parameters that the fitted `model` chose."""
    class_name = type(model).__name__
    if class_name == "NeuralNetwork":
        params = model.chosen_params()
        epoch_params = (
            {"max_iter": model.epochs, "n_iter_no_change": model.epochs} if model.epochs else {}
        )
        settings = {"batch_size": params["batch"], "random_state": model.seed} | epoch_params
        return MLPClassifier(params["hidden"], params["activation"], **settings)
    if class_name == "LogisticRegression":
        return LogisticRegression()
    if class_name == "LDA":
        return LinearDiscriminantAnalysis(solver="eigen", shrinkage=1e-4)  # fails at shrinkage 0
    if class_name == "NaiveBayes":
        return GaussianNB()
    if class_name == "LSSVM":
        return SVC(C=model.C_, kernel=model.kernel, gamma=model.gamma_, coef0=1, cache_size=1000)
    tree_params = {
        "criterion": model.criterion,
        "max_depth": model.max_depth,
        "random_state": model.seed,
    }
    if class_name == "DecisionTree":
        return DecisionTreeClassifier(**tree_params)
    return RandomForestClassifier(model.n_estimators, n_jobs=model.workers or -1, **tree_params)


class RidgeOnSigns:
    """KernelRidge on targets of +1 and -1: the LSSVM system without its bias, solved densely."""

    def __init__(self, model: Any) -> None:
        self.ridge = KernelRidge(alpha=1 / model.C_, kernel=model.kernel, gamma=model.gamma_)

    def fit(self, X: np.ndarray, y: np.ndarray) -> "RidgeOnSigns":
        self.classes = np.unique(y)
        self.ridge.fit(X, np.where(y[:, None] == self.classes, 1, -1).astype(X.dtype))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes[self.ridge.predict(X).argmax(axis=1)]


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def fit_on_threads(peer: Any, X: Any, y: np.ndarray, thread_count: int) -> float:
    if hasattr(peer, "n_estimators"):
        peer.n_jobs = thread_count
    with threadpool_limits(thread_count):
        return time_call(peer.fit, X, y)[1]


def choose_thread_count(peer: Any, X: Any, y: np.ndarray) -> tuple[int, float]:
    """Fit `peer`, and return the faster thread count (1 or all cores) and its fit time."""
    seconds_by_thread_count = {
        count_usable_cores(): fit_on_threads(peer, X, y, count_usable_cores())
    }
    # Trees and SVMs are single-threaded, and a forest that takes over 1 s is faster on all cores.
    is_all_cores_best = any(name in repr(peer) for name in ("Tree", "SVC", "SVR", "Forest"))
    if not (is_all_cores_best and seconds_by_thread_count[count_usable_cores()] > 1):
        seconds_by_thread_count[1] = fit_on_threads(peer, X, y, 1)
    return min(seconds_by_thread_count.items(), key=lambda item: item[1])
