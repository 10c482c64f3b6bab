"""scikit-learn's estimator conventions, without depending on it.

A model is a dataclass whose fields are its parameters and learned attributes (serializable.py).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.frames import as_frame, get_column_names
from common.arrays.sparse import Matrix
from common.errors import InputError
from common.models.findings import Findings, OutOfFoldPredictions
from common.models.inputs import as_matrix, as_numbers, as_vector, as_weights, encode_labels
from common.models.params import (
    ClassWeight,
    describe_annotation,
    get_annotations,
    matches_type_hint,
)
from common.models.serializable import Serializable, learned
from common.parallel.threads import BLOCK_CELLS, map_rows
from common.tasks.metrics import Predictions, compute_r2, compute_variance
from common.tasks.task import CLASSIFICATION, REGRESSION, Task

WeightedTargets = tuple[np.ndarray, np.ndarray]  # (encoded targets, sample weights)
Encoding = Literal["standard", "piecewise"]  # see common/features/piecewise.py


@dataclass(eq=False)
class Estimator(Serializable):
    takes_missing: ClassVar[bool] = False
    takes_sparse: ClassVar[bool] = False

    n_features_in_: int = learned()
    feature_names_in_: np.ndarray = learned(optional=True)

    # Not annotated, so that it is neither a parameter nor saved. Loading bypasses `__new__`.
    _explicit_params = frozenset[str]()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        estimator = super().__new__(cls)
        positional_names = [field.name for field in fields(cls) if field.init and not field.kw_only]
        estimator._explicit_params = frozenset([*positional_names[: len(args)], *kwargs])
        return estimator

    @property
    def explicit_params(self) -> frozenset[str]:
        """The names of the parameters passed to the constructor or to `set_params`.

        Script defaults must not override these. `dataclasses.replace` and scikit-learn's `clone`
        pass every parameter. The set is empty for an estimator loaded from a model file.
        """
        return self._explicit_params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.get_parameter_values()

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                raise InputError(f"{type(self).__name__} has no parameter {name!r}")
            setattr(self, name, value)
            self._explicit_params |= {name}
        return self

    def get_inactive_params(self) -> dict[str, str]:
        """Map each parameter that currently has no effect to the setting that it requires."""
        return {}

    def check_params(self) -> None:
        annotations = get_annotations(type(self))
        for name, value in self.get_params().items():
            if not matches_type_hint(annotations[name], value):
                raise InputError(
                    f"`{name}` must be {describe_annotation(annotations[name])}, not {value!r}"
                )

    def training_rows(self, X: ArrayLike) -> Matrix:
        """Validate X for `fit` and return it as a matrix.

        The first step of every `fit`: it clears the learned attributes, checks the parameters, and
        records the number and names of the features.
        """
        for name in self.get_learned_values():
            delattr(self, name)
        self.check_params()
        if (frame := as_frame(X)) is not None and (names := get_column_names(frame)):
            self.feature_names_in_ = np.array(names, dtype=object)
        matrix = as_matrix(X, self.takes_sparse)
        self.n_features_in_ = matrix.shape[1]
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        """Return True if every required learned attribute is set; False after a failed `fit`."""
        return not self.find_missing_fields()

    def check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            try:
                from sklearn.exceptions import NotFittedError
            except ImportError:
                NotFittedError = InputError
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def new_rows(self, X: Any) -> Matrix:
        """Validate X for prediction and return it as a matrix with the features seen in `fit`."""
        self.check_fitted()
        return self.match_columns(X)

    def match_columns(self, X: Any) -> Matrix:
        names = list(getattr(self, "feature_names_in_", ()))
        if names and (frame := as_frame(X)) is not None:
            index_by_name = {str(name): j for j, name in enumerate(frame.columns)}
            if missing_names := [name for name in names if name not in index_by_name]:
                raise InputError(f"X lacks the column {missing_names[0]!r}, which was seen in fit")
            X = (
                X
                if list(index_by_name) == names
                else frame[:, [index_by_name[name] for name in names]]
            )
        matrix = as_matrix(X, self.takes_sparse)
        if matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input"
            )
        return matrix

    def get_metadata_routing(self) -> Any:
        """Request `sample_weight` for `fit` and `score` under scikit-learn's metadata routing."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in "fit", "score":
            function = getattr(self, method, None)
            if function and "sample_weight" in signature(function).parameters:
                getattr(request, method).add_request(param="sample_weight", alias=True)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        tags = utils.Tags(None, utils.TargetTags(required=False))
        tags.input_tags.allow_nan = self.takes_missing
        tags.input_tags.sparse = self.takes_sparse
        if isinstance(self, Classifier):
            tags.estimator_type, tags.classifier_tags = "classifier", utils.ClassifierTags()
        if isinstance(self, Regressor):
            tags.estimator_type, tags.regressor_tags = "regressor", utils.RegressorTags()
        if isinstance(self, Transformer):
            tags.transformer_tags = utils.TransformerTags(preserves_dtype=["float32"])
        tags.target_tags.required = tags.estimator_type is not None
        return tags


@dataclass(eq=False)
class Predictor(Estimator):
    """Base class of classifiers and regressors, which declare their capabilities here."""

    task: ClassVar[Task]
    # Accepts unscaled features, missing values, and category codes in the `categorical` columns.
    takes_raw_columns: ClassVar[bool] = False
    takes_target_statistics: ClassVar[bool] = False  # for a high-cardinality categorical column
    is_linear: ClassVar[bool] = False  # the output is a sum of one term per feature
    has_importances: ClassVar[bool] = False  # `findings` includes feature importances
    has_rules: ClassVar[bool] = False  # implements `rules`, as in decision_tree.py
    keeps_curves: ClassVar[bool] = False  # records learning curves on evaluation sets in `fit`

    takes_split: ClassVar[bool] = False  # `fit` accepts a (training, validation) `split`
    needs_calibration: ClassVar[bool] = False  # its raw probabilities are poorly calibrated

    # Set if `fit` yields out-of-fold predictions at no extra cost (out-of-bag, leave-one-out).
    held_out_: OutOfFoldPredictions = learned(optional=True, saved=False)

    @property
    def takes_pixels(self) -> bool:
        """Whether the model needs raw pixels, with their shape in the `image_shape` parameter."""
        return False

    @property
    def encoding(self) -> Encoding:
        """The encoding of numeric table columns; ignored if `takes_raw_columns` is True."""
        return "standard"

    @property
    def stops_early(self) -> bool:
        """Whether `fit` uses early stopping. If so, one model is fitted per fold of a table."""
        return False

    @property
    def stored_row_count(self) -> int:
        """The number of training rows stored in the fitted model."""
        return 0

    def table_defaults(self, explicit_names: Collection[str]) -> dict[str, Any]:
        """Return the script's defaults for tabular data, where they differ from the class's.

        `explicit_names` are the parameters that the user set.
        """
        return {}

    def get_patch_defaults(self, explicit_names: Collection[str]) -> dict[str, Any]:
        """Like `table_defaults`, for images with learned filters. It may include `reduce`."""
        return {}

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A `sample_weight` of 2 is equivalent to repeating the row."""
        raise NotImplementedError

    def prepare_targets(self, y: Any, sample_weight: Any, row_count: int) -> WeightedTargets:
        """Validate `y` and `sample_weight`, and return the encoded targets and the weights."""
        raise NotImplementedError

    def encode_targets(self, y: np.ndarray) -> np.ndarray:
        """Encode new targets the same way as `prepare_targets` encoded the training targets."""
        return y

    def compute_predictions(self, X: ArrayLike) -> Predictions:
        raise NotImplementedError

    def estimates(self, X: ArrayLike) -> np.ndarray:
        """Return regression values (rows, 1) or uncalibrated probabilities (rows, classes)."""
        return self.compute_predictions(X).to_estimates()

    @property
    def class_labels(self) -> np.ndarray:
        """The class label of each score column; empty for a regressor."""
        return np.empty(0)

    def first_weights(self) -> np.ndarray | None:
        """Return the first layer's weights for plotting, or None if there are none to plot.

        The shape is (units, features) or (filters, height, width, channels).
        """
        return None

    def chosen_params(self) -> dict[str, Any]:
        """Return the parameter values that `fit` selected automatically."""
        return {}

    def get_refit_params(self) -> dict[str, Any]:
        """Return the selected parameters that a refit on an inner fold must share with this fit."""
        return {}

    def findings(self, names: Sequence[str]) -> Findings:
        """Return the fitted model's diagnostics for the report. `names` are the feature names."""
        return Findings()


@dataclass(eq=False, kw_only=True)
class Classifier(Predictor):
    task: ClassVar[Task] = CLASSIFICATION
    gives_probabilities: ClassVar[bool] = True  # implements `predict_proba`

    class_weight: ClassWeight = None

    classes_: np.ndarray = learned()
    class_weight_: np.ndarray = learned()

    def training_labels(
        self, y: ArrayLike, row_count: int, w: np.ndarray | None = None
    ) -> np.ndarray:
        """Set `classes_` and `class_weight_`, and return `y` as indices into `classes_`."""
        self.classes_, labels = encode_labels(as_vector(y, row_count))
        if len(self.classes_) < 2:
            raise InputError(f"the training rows have one class only ({self.classes_[0]})")
        self.class_weight_ = compute_class_weights(
            self.class_weight, self.classes_, np.bincount(labels, w)
        )
        return labels

    def prepare_targets(self, y: Any, sample_weight: Any, row_count: int) -> WeightedTargets:
        w = as_weights(sample_weight, row_count)
        labels = self.training_labels(y, row_count, w)
        w = w * self.class_weight_[labels]
        return labels, as_weights(w, row_count, "`class_weight` times sample_weight")

    def encode_targets(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """Return scores of shape (rows, classes), whose argmax is the predicted class."""
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> np.ndarray:
        class_indices = self.class_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        y_pred = self.predict(X)
        weights = as_weights(sample_weight, len(y_pred))
        return float(np.average(y_pred == as_vector(y, len(y_pred)), weights=weights))

    def compute_predictions(self: Any, X: Matrix) -> Predictions:
        method = self.predict_proba if self.gives_probabilities else self.class_scores
        # Predict in blocks: with many classes, each intermediate score matrix would be large.
        scores = map_rows(method, X, 4 * BLOCK_CELLS // len(self.classes_))
        return Predictions.from_scores(scores, self.classes_, self.gives_probabilities)

    @property
    def class_labels(self) -> np.ndarray:
        return self.classes_


class Regressor(Predictor):
    task: ClassVar[Task] = REGRESSION

    def validate_targets(self, y: ArrayLike, row_count: int) -> np.ndarray:
        targets = as_vector(as_numbers(as_vector(y, row_count), "y"), row_count)
        if (magnitude := np.abs(targets).max()) > 1e140:
            raise InputError(
                f"the magnitude of y, {magnitude:g}, exceeds 1e140, so its square overflows: "
                "rescale y"
            )
        return targets

    def prepare_targets(self, y: Any, sample_weight: Any, row_count: int) -> WeightedTargets:
        return self.validate_targets(y, row_count), as_weights(sample_weight, row_count)

    def predict(self, X: ArrayLike) -> np.ndarray:
        raise NotImplementedError

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        y_pred = self.predict(X)
        weights = as_weights(sample_weight, len(y_pred))
        return compute_r2(self.validate_targets(y, len(y_pred)), y_pred, weights)

    def compute_predictions(self, X: ArrayLike) -> Predictions:
        return Predictions.from_values(self.predict(X))


@dataclass(eq=False, kw_only=True)
class StandardRegressor(Regressor):
    """A regressor that standardizes the target to zero mean and unit variance for training."""

    target_mean_: float = learned()
    target_std_: float = learned()

    def prepare_targets(self, y: Any, sample_weight: Any, row_count: int) -> WeightedTargets:
        y, w = super().prepare_targets(y, sample_weight, row_count)
        self.target_mean_, self.target_std_ = (
            np.average(y, weights=w),
            compute_variance(y, w) ** 0.5,
        )
        return self.encode_targets(y), w

    def encode_targets(self, y: np.ndarray) -> np.ndarray:
        return (y - self.target_mean_) / (self.target_std_ or 1)

    def inverse_transform_target(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] * self.target_std_ + self.target_mean_


class Transformer(Estimator):
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        raise NotImplementedError

    def transform(self, X: ArrayLike) -> np.ndarray:
        raise NotImplementedError

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        return self.fit(X, y).transform(X)


def compute_class_weights(
    class_weight: ClassWeight, classes: np.ndarray, class_totals: np.ndarray
) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, dict):
        return (
            class_totals.sum()
            / np.count_nonzero(class_totals)
            / np.where(class_totals > 0, class_totals, np.inf)
        )
    unknown_labels = set(class_weight) - set(classes)
    if unknown_labels and set(classes) - set(class_weight):
        raise InputError(
            f"`class_weight` has the label {unknown_labels.pop()!r}, which is not in y"
        )
    weights = np.array([class_weight.get(label, 1) for label in classes], float)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(
            "`class_weight` values must be finite, non-negative, and not all zero; "
            f"got {weights.tolist()}"
        )
    return weights
