"""Learned image filters, their compression, and the options that select image features."""

import numpy as np
import pytest
from scipy.signal import correlate
from sklearn.decomposition import PCA

from common import fit, load
from common.features import compression
from common.features.edges import make_pooling_matrix
from common.features.patches import PatchExtractor, fit_spherical_kmeans


def make_textures(rng, image_count):
    """Return stripes of two colour pairs with equal means and equal grey levels, and labels."""
    y, phases = np.arange(image_count) % 2, rng.integers(4, size=image_count)
    stripes = np.where((np.arange(12) + phases[:, None]) % 4 < 2, 1, -1)[:, None, :, None]
    colors = np.array([[1, -1, 0], [0, 1, -1]])[y][:, None, None]
    pixels = 128 + 25 * stripes * colors + rng.normal(0, 15, (image_count, 12, 12, 3))
    return pixels.astype(np.uint8), y


@pytest.mark.parametrize("shape", [(12, 14), (13, 12, 3)])
def test_features_match_a_direct_convolution(rng, shape):
    images = rng.random((6, *shape))
    extractor = PatchExtractor(shape, 3).fit(X := images.reshape(6, -1))
    for image, features in zip(images, extractor.transform(X)):
        pixels = extractor.scale_ * image.reshape(*shape[:2], -1).transpose(2, 0, 1)
        mean_kernel = np.full((len(pixels), 5, 5), 1 / (25 * len(pixels)))
        mean, mean_square = (correlate(x, mean_kernel, "valid")[0] for x in (pixels, pixels**2))
        filters = extractor.filters_.T.reshape(3, -1, 5, 5)
        z = np.array(
            [correlate(pixels, kernel, "valid")[0] - mean * kernel.sum() for kernel in filters]
        )
        z /= np.sqrt(mean_square - mean**2 + 0.003)
        row_pooling, column_pooling = (make_pooling_matrix(size, 4) for size in mean.shape)
        expected = row_pooling @ np.maximum([z - 0.5, -z - 0.5], 0) @ column_pooling.T
        assert np.allclose(features**2, expected.transpose(0, 2, 3, 1).ravel(), atol=1e-4)


def test_kmeans_recovers_true_directions(rng):
    directions = np.linalg.qr(rng.normal(size=(10, 4)))[0]
    u = directions.T[rng.integers(4, size=4000)] * rng.normal(size=(4000, 1))
    D = fit_spherical_kmeans(np.float32(u + rng.normal(0, 0.02, u.shape)), 40, rng)
    assert np.abs(directions.T @ D).max(axis=1).min() > 0.99


def test_compression_finds_the_principal_components(rng):
    F = np.float32(rng.normal(size=(500, 6)) * 2.0 ** np.arange(6) @ rng.normal(size=(6, 80)))
    F -= F.mean(axis=0)
    components, Z = compression.compute_components(F, 4)
    pca = PCA(4).fit(F)
    eigenvalues = pca.explained_variance_ * 499 / 500
    assert np.allclose(
        np.abs(Z), np.abs(pca.transform(F)) / (eigenvalues + eigenvalues[-1]) ** 0.25, atol=0.02
    )
    assert np.allclose(F @ components, Z, atol=1e-3)


def test_fit_transform_matches_transform_beyond_sample_rows(rng, monkeypatch):
    monkeypatch.setattr(compression, "SAMPLE_ROWS", 30)
    X = rng.random((70, 64))
    union = compression.CompressedUnion([PatchExtractor((8, 8), 4)])
    assert np.allclose(union.fit_transform_dataset(X, None), union.transform(X), atol=1e-4)


def test_patch_features_outperform_edge_features_on_textures(rng, tmp_path):
    (X, y), test_data = make_textures(rng, 60), make_textures(rng, 300)
    model = fit("svm", X, y, test=test_data)
    assert model.score > 0.95 > 0.8 > fit("svm", X, y, test=test_data, patches=0).score
    model.save(tmp_path / "m.npz")
    single_image_proba = load(tmp_path / "m.npz").predict_proba(test_data[0][:1])
    assert np.allclose(single_image_proba, model.predict_proba(test_data[0])[:1], atol=1e-4)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_constant_or_missing_pixels_give_finite_predictions(value):
    X = np.full((20, 8, 8), float(value))
    X[:, 0, 0] = 7
    assert np.isfinite(fit("svm", X, np.arange(20) % 2, test_size=0).predict_proba(X)).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--data t.npz", (True, 64, "none", False)),
        ("--data t.npz --dims 5", (True, 64, "lda", False)),
        ("--data t.npz --patches 0", (True, 0, "lda", False)),
        ("--data t.npz --no_edges", (False, 0, "none", False)),
        ("--data t.npz --no_edges --patches 9", (False, 9, "none", False)),
        ("--limit 100", (True, 0, "lda", True)),
        ("--limit 100 --pixels", (False, 0, "none", False)),
    ],
)
def test_options_select_the_image_features(cli, rng, options, expected):
    np.savez("t.npz", **dict(zip("xy", make_textures(rng, 30))))
    steps = cli("svm", f"{options} --json").report["preprocessing"]
    assert (steps["edges"], steps["patches"], steps["reduce"], steps["deskew"]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [("--pixels --patches 3", "omit one"), ("--patches 3", ">= 5"), ("--patches -1", "integer")],
)
def test_invalid_patches_are_rejected(cli, rng, options, message):
    np.savez("t.npz", x=rng.random((20, 4, 4)), y=np.arange(20) % 2)
    assert message in cli("svm", f"--data t.npz {options}").error


def test_plot_shows_the_filters(run_with_plot, rng):
    np.savez("t.npz", **dict(zip("xy", make_textures(rng, 30))))
    panels = run_with_plot("naive_bayes", "--data t.npz --patches 4 --save m.npz")
    mosaic = panels["Filters learned from patches"][0].images[0].get_array()
    expected = load("m.npz").trained_model.preprocessor.patch_filters[0]
    assert np.corrcoef(mosaic[:5, :5].ravel(), expected.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("script", ["neural_network", "logistic_regression"])
def test_model_is_calibrated_when_lda_leaks_labels(rng, script):
    X, y = rng.normal(size=(1100, 80)), rng.integers(2, size=1100)
    model = fit(script, X[:100], y[:100], test=(X[100:], y[100:]), reduce="lda")
    assert model.report["log_loss"] < 1.3 * np.log(2)


def test_single_patch_image_features_are_independent_of_batch(rng):
    X = rng.random((40, 25))
    extractor = PatchExtractor((5, 5), 4).fit(X)
    assert np.allclose(extractor.transform(X[:1]), extractor.transform(X)[:1], atol=1e-2)
