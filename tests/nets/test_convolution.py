"""Convolution layers, shift augmentation and data-parallel replicas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import save_and_load
from scipy import signal

from common.nets.convolution import make_convolution_layers, shift_randomly
from common.nets.network import Network
from neural_network import NeuralNetwork, NeuralRegressor


@given(height=st.integers(1, 16), width=st.integers(1, 16), channel_count=st.integers(1, 3))
def test_convolution_matches_scipy_correlate(height, width, channel_count):
    rng = np.random.default_rng(0)
    layer_specs, output_count = make_convolution_layers((height, width, channel_count), [2], "relu")
    network, x = (
        Network.init_random(layer_specs, rng),
        rng.normal(size=(3, height, width, channel_count)),
    )
    layer = network.weighted_layers[0]
    layer.b[:] = [0.1, -0.1]
    padding = [(0, (layer.size - side) % layer.stride) for side in (height, width)]
    expected = [
        [
            signal.correlate(np.pad(image, [*padding, (0, 0)]), kernel, "valid")[
                :: layer.stride, :: layer.stride
            ]
            + bias
            for kernel, bias in zip(layer.get_filters(), layer.b)
        ]
        for image in x
    ]
    assert np.allclose(
        network.forward(x.reshape(3, -1)),
        np.maximum(expected, 0).reshape(3, output_count),
        atol=1e-6,
    )


@pytest.mark.parametrize("model_class", [NeuralNetwork, NeuralRegressor])
@pytest.mark.parametrize("shape", [(28, 28), (13, 17, 3), (4, 2)])
def test_convolution_gradients_match_finite_differences(rng, tmp_path, model_class, shape):
    X, y = rng.normal(size=(9, *shape)), np.arange(9) % 3
    fitted_model = model_class(
        conv=(3, 4), hidden=(5,), epochs=1, dropout=0.2, check_gradients=True
    ).fit(X, y)
    assert len(fitted_model.gradient_errors_) == 4 and max(fitted_model.gradient_errors_) < 1e-6
    assert np.array_equal(save_and_load(fitted_model, tmp_path).predict(X), fitted_model.predict(X))


def test_convolutional_network_learns_mnist(cli):
    report = cli("neural_network", "--limit 1000 --conv 8,16 --shift 1 --epochs 8 --json").report
    assert report["accuracy"] > 0.92


@pytest.mark.parametrize("shape", [(28, 28), (31, 50)])
@pytest.mark.parametrize("filter_counts", [[2], [2, 2], [2, 2, 2]])
def test_every_pixel_has_nonzero_input_gradient(rng, shape, filter_counts):
    layer_specs, output_count = make_convolution_layers(shape, filter_counts, "tanh")
    network = Network.init_random(layer_specs, rng)
    network.forward(np.zeros((1, shape[0] * shape[1])))
    network.backward(rng.normal(size=(1, output_count)))
    assert network.compute_input_gradient().all()


def test_random_shifts_cover_every_offset_and_preserve_pixels(rng):
    image = np.zeros((7, 9, 2))
    image[3, 4] = [1, 2]
    shifted_images = shift_randomly(np.tile(image.ravel(), (300, 1)), image.shape, 1, rng).reshape(
        300, 7, 9, 2
    )
    assert (shifted_images.sum(axis=(1, 2)) == [1, 2]).all()
    assert {tuple(index[1:3]) for index in np.argwhere(shifted_images)} == {
        (i, j) for i in (2, 3, 4) for j in (3, 4, 5)
    }


def test_replicas_match_single_threaded_update(monkeypatch, rng):
    X, y = rng.normal(size=(40, 6, 6)), np.arange(40) % 3

    def fit_parameters(min_multiplications):
        monkeypatch.setattr("common.nets.replicas.MIN_THREAD_MULTIPLICATIONS", min_multiplications)
        model = NeuralNetwork(conv=(3,), hidden=(5,), epochs=3, optimizer="sgd")
        return model.fit(X, y).network_.parameters

    assert np.allclose(fit_parameters(0), fit_parameters(10**12), atol=1e-6)


def test_conv_option_requires_raw_images(cli, pets):
    assert "needs images" in cli("neural_network", "--data pets.csv --conv 4").error
    assert "require raw pixels" in cli("neural_network", "--limit 50 --conv 4 --edges").error
