"""Invariants that hold for every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from model_cases import each_classifier, make_blobs, save_and_load
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from common.errors import InputError
from common.features.projections import LDA, PCA
from decision_tree import DecisionTree, TreeRegressor
from logistic_regression import LinearRegression, LogisticRegression
from naive_bayes import NaiveBayes
from neural_network import NeuralModel, NeuralNetwork, NeuralRegressor
from random_forest import Forest, ForestRegressor, RandomForest
from svm import LSSVM, LSSVMRegressor

DEFAULT_ESTIMATORS = [
    *(NeuralNetwork(), LogisticRegression(), NaiveBayes(), NaiveBayes(mode="multinomial")),
    *(DecisionTree(), RandomForest(), LSSVM(), NeuralRegressor(), LDA(), PCA()),
    *(TreeRegressor(), ForestRegressor(), LinearRegression(), LSSVMRegressor()),
]
feature_matrices = arrays(
    float, st.tuples(st.integers(4, 25), st.integers(1, 4)), elements=st.floats(-1e4, 1e4, width=32)
)


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit", "ignore:Skipping check")
@pytest.mark.parametrize("model", DEFAULT_ESTIMATORS, ids=lambda model: type(model).__name__)
def test_estimator_passes_scikit_learn_checks(model):
    """As in scikit-learn, estimators that sample rows fail the weight equivalence checks."""
    is_stochastic = isinstance(model, Forest | NeuralModel)
    expected_failures = [
        f"check_sample_weight_equivalence_on_{input_format}_data"
        for input_format in ("dense", "sparse")
    ]
    if not is_stochastic:  # older scikit-learn versions run the sparse check on dense-only models
        expected_failures = [] if model.takes_sparse else expected_failures[1:]
    check_estimator(
        model, expected_failed_checks=dict.fromkeys(expected_failures, "does not apply")
    )


@each_classifier
@pytest.mark.parametrize("projection_class", [LDA, PCA])
def test_grid_search_fits_pipeline_on_frame(make_classifier, projection_class):
    X, y = make_blobs()
    frame, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(y).map("c{}".format)
    param_grid = {f"{projection_class.__name__.lower()}__dims": [1, 2]}
    search = GridSearchCV(
        make_pipeline(projection_class(), make_classifier()), param_grid, cv=2, error_score="raise"
    )
    assert search.fit(frame, labels).best_score_ > 0.9


def test_parallel_forest_fits_inside_joblib_workers():
    forest, dataset = RandomForest(n_estimators=60, max_depth=4, workers=2), make_blobs(20_000)
    assert cross_val_score(forest, *dataset, cv=2, n_jobs=2, error_score="raise").min() > 0.9


def test_regressor_is_cross_validated_on_a_frame():
    X, _ = make_blobs()
    model = make_pipeline(PCA(), NeuralRegressor(hidden=(16,)))
    assert cross_val_score(model, pd.DataFrame(X), pd.Series(X @ [1, 2, 3, 4]), cv=3).min() > 0.9


@each_classifier
def test_frame_columns_are_matched_by_name(make_classifier):
    X, y = make_blobs()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_classifier().fit(frame, y)
    assert np.array_equal(model.predict(frame[list("dcba")]), model.predict(frame))
    with pytest.raises(InputError, match="'b'"):
        model.predict(frame[list("acd")])


@each_classifier
@given(X=feature_matrices, class_count=st.integers(2, 4))
def test_scores_are_valid_and_independent_of_batch(make_classifier, X, class_count):
    X_original = X.copy()
    model = make_classifier().fit(X, np.arange(len(X)) % class_count)
    compute_scores = getattr(model, "predict_proba", model.class_scores)
    scores = compute_scores(X)
    assert scores.shape == (len(X), class_count) and np.isfinite(scores).all()
    assert np.array_equal(scores[np.arange(len(X)), model.predict(X)], scores.max(axis=1))
    if hasattr(model, "predict_proba"):
        assert scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=1e-5)
    assert np.allclose(compute_scores(X[2:3]), scores[2:3], atol=1e-3)
    assert np.array_equal(X, X_original)


@each_classifier
@given(
    class_labels=st.lists(
        st.text("abc=-1", min_size=1, max_size=3), min_size=3, max_size=3, unique=True
    )
)
def test_renaming_labels_renames_predictions(make_classifier, class_labels):
    X, y = make_blobs(30, noise_std=0.2)
    class_labels = np.array(class_labels)
    assert np.array_equal(
        make_classifier().fit(X, class_labels[y]).predict(X),
        class_labels[make_classifier().fit(X, y).predict(X)],
    )


@each_classifier
@given(X=feature_matrices)
def test_save_and_pickle_round_trips_preserve_scores(make_classifier, tmp_path_factory, X):
    model = make_classifier().fit(X, np.arange(len(X)) % 3)
    for restored_model in (
        save_and_load(model, tmp_path_factory.getbasetemp()),
        pickle.loads(pickle.dumps(model)),
    ):
        assert np.array_equal(restored_model.class_scores(X), model.class_scores(X))


@each_classifier
@pytest.mark.parametrize(
    "class_labels", [["cat", "dog"], [-1, 1], [2, 4], [True, False], [7, 5, 9], [0.5, 1.5]]
)
def test_label_values_and_dtype_are_preserved(make_classifier, class_labels):
    X, y = make_blobs(class_count=len(class_labels), noise_std=0.2)
    X, labels = X.round(), np.array(class_labels)[y]
    y_pred = make_classifier().fit(X, labels).predict(X)
    assert y_pred.dtype == labels.dtype and np.array_equal(y_pred, labels)


@each_classifier
def test_constant_features_predict_majority_class(make_classifier):
    model = make_classifier().fit(np.full((4, 2), 14.62), list("aaab"))
    assert list(model.predict([[14.62, 14.62]])) == ["a"]
    if isinstance(model, NaiveBayes | DecisionTree):
        assert np.allclose(model.predict_proba([[14.62, 14.62]]), [0.75, 0.25], atol=1e-6)


@each_classifier
def test_zero_within_class_variance_is_handled(make_classifier):
    X, y = make_blobs()
    X[y == 0, 0] = 3
    assert make_classifier().fit(X, y).score(X, y) > 0.95


@each_classifier
def test_integer_and_float_inputs_give_equal_scores(make_classifier):
    X, y = make_blobs()
    X = (X * 30 + 100).astype(np.uint8)
    expected = make_classifier().fit(X.astype(float), y).class_scores(X.astype(float))
    for X_integer in X, X.astype(int):
        assert np.allclose(
            make_classifier().fit(X_integer, y).class_scores(X_integer), expected, atol=1e-12
        )


@each_classifier
def test_singleton_class_has_a_score_column(make_classifier):
    X, _ = make_blobs(21)
    assert make_classifier().fit(X, list("a" * 10 + "b" + "c" * 10)).class_scores(X).shape == (
        21,
        3,
    )


@each_classifier
def test_single_class_target_is_rejected(make_classifier):
    with pytest.raises(InputError, match="one class"):
        make_classifier().fit([[0], [1]], ["a", "a"])


@each_classifier
def test_class_weight_favours_minority_class(make_classifier):
    counts = [140, 1, 60, 20]  # at x = 1, class 0 is still the majority
    X, y = np.repeat([0.0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    assert list(make_classifier().fit(X, y).predict([[0], [1]])) == [0, 0]
    for class_weight in "balanced", {1: 9}:
        assert list(make_classifier(class_weight=class_weight).fit(X, y).predict([[0], [1]])) == [
            0,
            1,
        ]


@each_classifier
def test_zero_weight_class_is_never_predicted(make_classifier):
    X, y = make_blobs()
    assert 1 not in make_classifier(class_weight={1: 0}).fit(X, y).predict(X)


@pytest.mark.parametrize(
    "model",
    [
        *(NeuralNetwork(dropout=1), NeuralNetwork(lr=np.nan), NeuralNetwork(hidden=(0,))),
        *(LogisticRegression(epochs=1.5), NaiveBayes(mode="x"), DecisionTree(max_branches=1)),
        *(RandomForest(max_features=1.5), LSSVM(C=0), LSSVM(class_weight="even")),
    ],
)
def test_out_of_range_parameters_are_rejected(model):
    with pytest.raises(InputError, match="must be"):
        model.fit(*make_blobs())


@each_classifier
@pytest.mark.parametrize("is_prefitted", [False, True])
def test_invalid_target_leaves_model_unfitted(make_classifier, is_prefitted):
    X, y = make_blobs()
    for invalid_y in 0 * y, y[1:]:
        model = make_classifier().fit(X, y) if is_prefitted else make_classifier()
        with pytest.raises(InputError):
            model.fit(X, invalid_y)
        with pytest.raises(NotFittedError):
            model.predict(X)


@pytest.mark.parametrize(
    "model",
    [
        *(NeuralNetwork(lr=1e30, epochs=1), NeuralRegressor(lr=1e30), NaiveBayes(categorical=[9])),
        *(LogisticRegression(lr=1e30), LSSVM(kernel="poly", gamma=1e300)),
    ],
)
def test_error_during_training_leaves_model_unfitted(model):
    X, y = make_blobs()
    with pytest.raises(InputError):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("model", DEFAULT_ESTIMATORS, ids=lambda model: type(model).__name__)
def test_non_numeric_or_ragged_input_is_rejected(model):
    frame = pd.DataFrame({"size": [1, 2, 3, 4], "colour": list("rgrg")})
    for X in frame, frame.to_numpy(), [[1, 2], [3]]:
        with pytest.raises(InputError):
            model.fit(X, [0, 1, 0, 1])


@pytest.mark.parametrize("estimator", [NaiveBayes(), LinearRegression()])
def test_estimators_support_metadata_routing(estimator):
    X, y = make_blobs(class_count=2)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), estimator)
        assert pipeline.fit(X, y).score(X, y) > 0.8
        assert cross_val_score(pipeline, X, y, params={}, error_score="raise").min() > 0.8
