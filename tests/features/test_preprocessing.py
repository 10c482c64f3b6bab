"""Projections, standardization, encoding, binning and deskewing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import make_blobs
from sklearn import decomposition, discriminant_analysis

from common.errors import InputError
from common.features.binning import Binner, find_binary_columns
from common.features.deskew import deskew
from common.features.piecewise import PiecewiseEncoder
from common.features.projections import LDA, PCA
from common.features.standardize import Standardizer, TableEncoder, compute_column_statistics


def make_correlated_blobs(row_count=300):
    X, y = make_blobs(row_count, 6, class_count=4, noise_std=1)
    return X @ np.random.default_rng(1).normal(size=(6, 6)) + 100, y


def is_close_up_to_sign(actual, expected, atol):
    return np.allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=atol)


@pytest.mark.parametrize("row_count", [300, 200_000])
def test_pca_matches_scikit_learn(row_count):
    X, _ = make_correlated_blobs(row_count)
    assert is_close_up_to_sign(PCA(3).fit_transform(X), decomposition.PCA(3).fit_transform(X), 1e-4)


def test_lda_matches_scikit_learn():
    X, y = make_blobs(300, 6, class_count=4, noise_std=1)
    X *= [1, 10, 1e3, 1e-3, 1, 1]
    expected = discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen").fit_transform(X, y)
    assert is_close_up_to_sign(LDA().fit_transform(X, y), expected - expected.mean(axis=0), 1e-2)


def test_extra_lda_dimensions_are_principal_components_of_residual():
    X, y = make_correlated_blobs()
    Z, X_centered = LDA(5).fit_transform(X, y), X - X.mean(axis=0)
    residual = X_centered - Z[:, :3] @ np.linalg.lstsq(Z[:, :3], X_centered)[0]
    expected = decomposition.PCA(2).fit_transform(residual)
    assert is_close_up_to_sign(Z[:, 3:] / Z[:, 3].std(), expected / expected[:, 0].std(), 1e-3)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_lda_handles_singular_scatter(dtype):
    for X, y in (np.array([[0], [1], [1]]), np.array([0, 1, 1])), make_blobs(8, 50, class_count=2):
        z = LDA().fit_transform(X.astype(dtype), y)[:, 0]
        assert z[y == 0].max() < z[y == 1].min() or z[y == 1].max() < z[y == 0].min()


def test_pca_is_accurate_with_large_offset():
    component = PCA(1).fit(np.array([[10001, 10000], [10000, 10001]], np.float32)).components_[0]
    assert np.allclose(component * np.sign(component[0]), np.array([1, -1]) / np.sqrt(2))


def test_constant_columns_standardize_to_zero():
    assert not Standardizer().fit_transform(np.full((1000, 1), 14.62)).any()
    assert not Standardizer().fit_transform(np.full((3000, 400), 14.62)).any()


def test_tiny_and_offset_columns_standardize_to_unit_std():
    for column in [1e-12, 2e-12, 3e-12], [1700000001, 1700000002, 1700000003]:
        assert Standardizer().fit_transform(np.array(column)[:, None]).std() == pytest.approx(1)


@pytest.mark.parametrize("transformer", [Standardizer(), PCA()])
def test_values_that_overflow_when_squared_are_rejected(transformer):
    with pytest.raises(InputError, match="overflows"):
        transformer.fit([[1e300], [-1e300], [0]])


def test_column_statistics_match_numpy_across_blocks():
    X = np.random.default_rng(0).normal(1e6, 1, (3000, 300))
    X[:2000, 0] = X[::3, 1] = np.nan
    mean, variance, finite_counts = compute_column_statistics(X)
    assert np.allclose(mean, np.nanmean(X, axis=0), rtol=1e-12)
    assert list(finite_counts[:3]) == [1000, 2000, 3000]
    assert np.allclose(variance, np.nanvar(X, axis=0))


def test_table_encoder_imputes_and_one_hot_encodes_with_training_statistics():
    encoder = TableEncoder((1,)).fit([[1, 0], [3, 2], [np.nan, 2]])
    X_encoded = encoder.transform([[3, 0], [np.nan, 1], [6, np.nan]])
    assert X_encoded.tolist() == [[1, 1, 0, 0], [0, 0, 0, 1], [4, 0, 0, 0]]


def test_bins_are_monotonic_and_not_exhausted_by_a_frequent_value():
    x = np.concatenate([np.zeros(9000), np.arange(1, 1001), [np.nan, np.inf]])
    bin_indices = Binner().fit_transform(x[:, None])[0].astype(int)
    assert (
        list(bin_indices[-2:]) == [0, 0]
        and np.diff(bin_indices[:-2]).min() >= 0
        and bin_indices.max() > 200
    )


def test_deskew_makes_slanted_stroke_vertical():
    image, vertical_image = np.zeros((2, 9, 9), np.uint8)
    image[np.arange(0, 5), np.arange(2, 7)] = vertical_image[2:7, 4] = 200
    deskewed_images = deskew(
        np.stack([image, vertical_image, 0 * image]).reshape(3, -1), (9, 9)
    ).reshape(3, 9, 9)
    assert np.array_equal(deskewed_images, [vertical_image, vertical_image, 0 * image])


@given(seed=st.integers(0, 999))
def test_binary_columns_are_detected(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 5, 2, np.nan], (200, 30), p=[0.88, 0.01, 0.005, 0.105])
    assert list(find_binary_columns(X)) == [len(set(x[x == x])) == 2 for x in X.T]


def test_piecewise_encoding_uses_quantile_knots_and_reconstructs_column(rng):
    Z = np.column_stack([rng.lognormal(size=1201), rng.integers(2, size=1201)])
    encoder = PiecewiseEncoder.fit(Z)
    assert not encoder.column.any() and np.allclose(encoder.low, np.sort(Z[:, 0])[:-1:100])
    X_encoded = encoder.transform(Z)
    assert np.allclose(np.ptp(X_encoded, axis=0), 1)
    assert np.allclose(X_encoded @ (encoder.high - encoder.low), Z[:, 0] - Z[:, 0].mean())
