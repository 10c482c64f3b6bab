"""Edge features of images."""

import numpy as np
import pytest
from model_cases import each_script

from common.features.edges import EdgeExtractor, compute_direction_maps, count_edge_features


def test_direction_maps_sum_to_gradient(rng):
    grayscale_images = rng.random((9, 11, 2)).astype(np.float32)
    direction_maps = np.array(compute_direction_maps(grayscale_images))
    directions = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
    gy, gx = np.gradient(grayscale_images, axis=(0, 1))
    reconstructed_gradient = np.tensordot(directions.T, direction_maps, 1)[:, 1:-1, 1:-1] / 4
    assert np.allclose(reconstructed_gradient, np.array([gx, gy])[:, 1:-1, 1:-1], atol=1e-6)
    assert direction_maps.min() >= 0 and np.count_nonzero(direction_maps, axis=0).max() == 2


@pytest.mark.parametrize("shape", [(28, 28), (9, 40), (32, 32, 3)])
def test_edge_features_are_invariant_to_pixel_scale(rng, shape):
    X = rng.integers(256, size=(20, np.prod(shape))).astype(np.uint8)
    uint8_features, float_features = (
        EdgeExtractor(shape=shape).fit_transform(pixels) for pixels in (X, X / 127 - 1)
    )
    assert uint8_features.shape == (20, count_edge_features(shape))
    assert np.allclose(uint8_features, float_features, atol=1e-3)


@each_script
def test_edges_are_default_for_images_and_separate_solid_colors(cli, rng, script):
    y = np.arange(150) % 3
    np.savez("t.npz", x=(rng.random((150, 12, 10, 3)) + np.eye(3)[y][:, None, None]) * 100, y=y)
    report = cli(script, "--data t.npz --json").report
    assert report["accuracy"] == 1 and report["preprocessing"]["edges"]
    assert not report["preprocessing"]["deskew"]
    assert cli(script, "--data t.npz --no_edges --json").report["data"]["features"] == 360


def test_search_on_mnist_ranks_edges_first(cli):
    ranking = cli("naive_bayes", "--limit 500 --search edges=no/yes --json").report["search"]
    assert ranking[0]["params"] == {"edges": True}
    assert ranking[0]["score"] > ranking[1]["score"] + 0.03


def test_no_edges_defaults_to_deskew_and_lda(cli):
    steps = cli("svm", "--limit 300 --no_edges --json").report["preprocessing"]
    assert (steps["reduce"], steps["dims"], steps["deskew"]) == ("lda", 50, True)


def test_pixel_scale_mismatch_emits_notice(cli, rng):
    images = rng.integers(256, size=(20, 8, 8))
    np.savez("t.npz", x=images, y=np.arange(20) % 2)
    np.savez("new.npz", x=images / 255)
    result = cli("svm", "--data t.npz --predict new.npz")
    assert result.status == 0 and "20 of 20 images differ in scale" in result.err
    result = cli("svm", "--data t.npz --predict t.npz")
    assert result.status == 0 and "scale" not in result.err
