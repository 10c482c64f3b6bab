"""Tests of the Python API of the GAN and VAE classes."""

import math
from functools import cache

import numpy as np
import pytest

import gan
from common.data.sources import read_training
from common.errors import DivergenceError, InputError
from common.features.projections import PCA
from common.nets.generative import average_histories
from common.nets.gradient_check import compute_gradient_errors, copy_as_float64
from common.nets.losses import one_hot
from common.nets.mixture import GaussianMixture
from common.nets.network import Network, make_dense_layers
from common.optim.averaging import RunningAverage
from gan import GAN
from vae import VAE

each_generator = pytest.mark.parametrize("generator_class", [GAN, VAE])
LABELS = np.array(["bottom", "middle", "top"])


def make_bar_images(row_count=150):
    """Return 6 x 8 images of a bar of random length, labelled by its vertical position."""
    rng = np.random.default_rng(0)
    label_indices, bar_lengths = np.arange(row_count) % 3, rng.integers(3, 9, row_count)
    band_mask = 2 - np.arange(6) // 2 == label_indices[:, None]
    foreground_mask = band_mask[:, :, None] & (np.arange(8) < bar_lengths[:, None])[:, None, :]
    return 255 * foreground_mask.astype(np.uint8), LABELS[label_indices]


def classify_bar_images(images):
    return LABELS[2 - images.reshape(len(images), 3, -1).sum(axis=2).argmax(axis=1)]


@cache
def get_trained_model(generator_class, per_class=False):
    return generator_class(width=48, state_dim=4, batch=50, epochs=150, per_class=per_class).fit(
        *make_bar_images()
    )


def make_float64_network(sizes, activation, rng):
    return copy_as_float64(Network.init_random(make_dense_layers(sizes, activation), rng), rng)


@pytest.mark.parametrize(
    ("row_count", "class_count", "aux_weight"), [(9, 3, 0.5), (9, 3, 0), (8, 1, 1), (1, 2, 1)]
)
def test_gan_gradients_match_finite_differences(row_count, class_count, aux_weight):
    rng = np.random.default_rng(0)
    G = make_float64_network((4 + class_count, 7, 7, 7, 12), "silu", rng)
    D = make_float64_network((12, 6, 6, 1 + class_count), "leaky_relu", rng)
    x, t = rng.random((row_count, 12)), one_hot(np.arange(row_count) % class_count, class_count)
    (z, codes), model = rng.normal(size=(2, row_count, 4)), GAN(aux_weight=aux_weight)
    model.mean_ = x.mean(axis=0)

    def compute_loss(name):
        return model.backpropagate(G, D, x, t, z, codes, np.random.default_rng(4))[name]

    assert max(compute_gradient_errors(G, lambda: compute_loss("generator_loss"), rng)) < 1e-5
    assert max(compute_gradient_errors(D, lambda: compute_loss("discriminator_loss"), rng)) < 1e-5


@pytest.mark.parametrize(("row_count", "class_count", "beta"), [(9, 3, 0.3), (1, 1, 1)])
def test_vae_gradients_match_finite_differences(row_count, class_count, beta):
    rng = np.random.default_rng(0)
    model = VAE(state_dim=4, beta=beta)
    model.encoder_ = make_float64_network((12 + class_count, 9, 8), "silu", rng)
    model.decoder_ = make_float64_network((4 + class_count, 6, 9, 12), "silu", rng)
    model.mean_ = rng.random(12)
    x, t = rng.random((row_count, 12)), one_hot(np.arange(row_count) % class_count, class_count)

    def compute_loss():
        encoder, decoder = model.encoder_, model.decoder_
        loss_terms = model.backpropagate(encoder, decoder, x, t, np.random.default_rng(1))
        return loss_terms["reconstruction"] + beta * loss_terms["kl"]

    assert max(compute_gradient_errors(model.encoder_, compute_loss, rng)) < 1e-5
    assert max(compute_gradient_errors(model.decoder_, compute_loss, rng)) < 1e-5


@each_generator
@pytest.mark.parametrize("per_class", [False, True])
def test_samples_match_requested_class_and_vary(generator_class, per_class):
    labels = np.random.default_rng(0).choice(LABELS, 300)
    images = get_trained_model(generator_class, per_class).sample(300, labels)
    assert images.shape == (300, 6, 8)
    assert images.min() >= 0 and 200 < images.max() <= 255
    assert np.mean(classify_bar_images(images) == labels) > 0.98
    pixel_sums, real_sums = images.sum(axis=(1, 2)), make_bar_images()[0].sum(axis=(1, 2))
    assert pixel_sums.mean() == pytest.approx(real_sums.mean(), rel=0.15)
    assert pixel_sums.std() > 0.5 * real_sums.std()


@each_generator
def test_short_mnist_training_generates_recognizable_digits(generator_class):
    data = read_training(None, task="generate").take(np.arange(2000))
    class_means = np.array([data.X[data.y == k].mean(axis=0) for k in range(10)])
    images = generator_class(epochs=12, batch=100, width=64).fit(data.X, data.y).sample(300)
    nearest_classes = np.linalg.norm(images[:, None] - class_means, axis=2).argmin(axis=1)
    assert np.mean(nearest_classes == np.arange(300) % 10) > 0.75


@each_generator
def test_seed_determines_samples(generator_class):
    X, y = make_bar_images(30)
    model, same_seed_model, other_seed_model = (
        generator_class(width=8, epochs=2, seed=seed).fit(X, y) for seed in (1, 1, 2)
    )
    assert np.array_equal(model.sample(5), same_seed_model.sample(5))
    assert not np.array_equal(model.sample(5), other_seed_model.sample(5, seed=1))
    assert not np.array_equal(model.sample(5), model.sample(5, seed=2))


@each_generator
def test_fit_does_not_modify_input(generator_class):
    X, y = make_bar_images(30)
    X = X.astype(np.float32)
    generator_class(width=8, epochs=2).fit(X, y)
    assert np.array_equal(X, make_bar_images(30)[0])


@each_generator
@pytest.mark.parametrize(
    "params",
    [{"state_dim": 2}, {"state_dim": 256}, {"batch": 1}, {"batch": 10**6}, {"per_class": True}],
)
@pytest.mark.parametrize("row_count", [1, 20])
def test_extreme_hyperparameters_give_finite_images(generator_class, params, row_count):
    model = generator_class(width=8, epochs=2, **params).fit(*make_bar_images(row_count))
    assert np.isfinite(model.sample(4)).all()
    assert model.history_["epoch"][-1] == 2


@each_generator
def test_samples_preserve_shape_and_scale_of_unlabelled_data(generator_class):
    X = np.random.default_rng(0).random((20, 4, 5, 3))
    for max_pixel in (1, 16, 65535):
        images = generator_class(width=8, epochs=2).fit(X * max_pixel).sample(7)
        assert images.shape == (7, 4, 5, 3)
        assert images.mean() == pytest.approx(max_pixel / 2, rel=0.1)
    assert generator_class(width=8, epochs=2).fit(np.zeros((5, 9))).sample(3).max() < 0.01


@each_generator
def test_excessive_learning_rate_raises_divergence_error(generator_class):
    with pytest.raises(DivergenceError):
        generator_class(width=8, epochs=5, lr=1e20).fit(*make_bar_images())


@each_generator
def test_invalid_arguments_raise_descriptive_errors(generator_class):
    X, y = make_bar_images(9)
    for invalid_call, message in [
        (lambda: generator_class().fit(X - 1.0, y), "values range from -1"),
        (lambda: generator_class().fit(X * np.nan, y), "NaN"),
        (lambda: generator_class().fit(X, y[1:]), "9 values"),
        (lambda: generator_class(per_class=True).fit(X), "needs labels"),
        (lambda: generator_class(state_dim=257).fit(X), "state_dim"),
        (lambda: generator_class().sample(1), "not fitted"),
        (lambda: get_trained_model(generator_class).sample(0), "a positive integer"),
        (lambda: get_trained_model(generator_class).sample(10**9), "limits"),
        (
            lambda: get_trained_model(generator_class).sample(2, "left"),
            "'left' was not in the training data",
        ),
        (lambda: get_trained_model(generator_class).sample(2, LABELS), "expected one label or 2"),
        (
            lambda: get_trained_model(generator_class).render(np.zeros((2, 3)), "top"),
            r"shape \(rows, 4\)",
        ),
        (
            lambda: get_trained_model(generator_class).render(np.zeros((2, 4))),
            "trained with labels",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            invalid_call()


def test_default_epochs_increase_for_small_datasets():
    assert (GAN().choose_epochs(60_000), VAE().choose_epochs(60_000)) == (5, 9)
    assert (GAN().choose_epochs(300), VAE().choose_epochs(300)) == (500, 150)
    assert GAN(batch=10**6).choose_epochs(60_000) == 5


@pytest.mark.parametrize("per_class", [False, True])
def test_decode_inverts_encode(per_class):
    model, (X, y) = get_trained_model(VAE, per_class), make_bar_images(60)
    z = model.encode(X, y)
    reconstruction_error = np.abs(model.decode(z, y) - X).mean()
    assert z.shape == (60, 4)
    assert reconstruction_error < 0.6 * np.abs(model.decode(0 * z, y) - X).mean()
    assert set(classify_bar_images(model.decode(z, "top"))) == {"top"}


@pytest.mark.parametrize("per_class", [False, True])
def test_encode_rejects_wrong_feature_count(per_class):
    model, (X, y) = get_trained_model(VAE, per_class), make_bar_images(60)
    with pytest.raises(InputError, match="features"):
        model.encode(X[:, 1:], y)


def test_negative_elbo_bounds_negative_log_likelihood():
    model, (X, y) = get_trained_model(VAE), make_bar_images(12)
    z = np.random.default_rng(0).standard_normal((20_000, 4))
    negative_log_likelihoods = []
    for x, label in zip(X.reshape(12, -1) > 0, y):  # p(x) = E[p(x | z)] under the prior
        p = model.decode(z, label).reshape(len(z), -1).astype(float) / 255
        negative_log_likelihoods.append(-np.log(np.where(x, p, 1 - p).prod(axis=1).mean()))
    negative_elbo = model.compute_negative_elbo(X.repeat(200, axis=0), y.repeat(200))
    assert (
        np.mean(negative_log_likelihoods) < negative_elbo < np.mean(negative_log_likelihoods) + 1.5
    )


def test_gaussian_mixture_recovers_weights_and_covariance():
    rng = np.random.default_rng(0)
    x = np.vstack(
        [rng.normal(size=(3000, 2)) @ [[1, 0.8], [0, 0.3]], rng.normal(8, 0.5, (1000, 2))]
    )
    mixture = GaussianMixture.fit(x, np.full(2, 0.1), rng)
    samples = mixture.sample(rng.standard_normal((40_000, 2)))
    in_second_cluster = samples.sum(axis=1) > 10
    assert in_second_cluster.mean() == pytest.approx(0.25, abs=0.01)
    assert np.cov(samples[~in_second_cluster].T) == pytest.approx(
        np.cov(x[:3000].T) + 0.1 * np.eye(2), abs=0.05
    )


@each_generator
@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize(("max_pixel", "outlier"), [(0.05, 0.05), (1000, 65535)])
def test_nonstandard_pixel_range_preserves_sample_mean_and_variance(
    generator_class, per_class, max_pixel, outlier
):
    X, y = make_bar_images()
    X = X / 255 * max_pixel
    X[0, 0, 0] = outlier
    model = generator_class(width=48, state_dim=4, batch=50, epochs=150, per_class=per_class).fit(
        X, y
    )
    pixel_sums, real_sums = (images.sum(axis=(1, 2)) for images in (model.sample(300), X[1:]))
    assert pixel_sums.std() > 0.5 * real_sums.std() and pixel_sums.mean() == pytest.approx(
        real_sums.mean(), rel=0.15
    )


def test_convolutional_gan_gradients_match_finite_differences():
    rng, model = np.random.default_rng(0), GAN(conv=(3, 2), width=8, state_dim=4, epochs=1)
    x = rng.random((5, 13, 12, 2))
    D = copy_as_float64(model.fit(x, np.arange(5) % 2).make_discriminator(1, rng), rng)
    G, x = make_float64_network((6, 7, 312), "silu", rng), x.reshape(5, -1)
    t, (z, codes) = one_hot(np.arange(5) % 2, 2), rng.normal(size=(2, 5, 4))
    model.mean_ = x.mean(axis=0)

    def compute_loss(name):
        return model.backpropagate(G, D, x, t, z, codes, np.random.default_rng(4))[name]

    assert max(compute_gradient_errors(G, lambda: compute_loss("generator_loss"), rng)) < 1e-5
    assert max(compute_gradient_errors(D, lambda: compute_loss("discriminator_loss"), rng)) < 1e-5


@each_generator
def test_latent_interpolation_matches_endpoints_across_classes(generator_class):
    z = np.random.default_rng(0).normal(size=(2, 4))
    images = get_trained_model(generator_class).interpolate(z, ("top", "bottom"), 9)
    assert images[[0, -1]] == pytest.approx(
        get_trained_model(generator_class).render(z, ["top", "bottom"]), abs=0.01
    )
    assert len({image.tobytes() for image in images}) == 9


def test_principal_codes_are_whitened_pca():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, 12)) * 0.6 ** np.arange(12) + 3).astype(np.float32)
    codes, pca_codes = gan.compute_principal_codes(x, 4, rng), PCA(4).fit_transform(x)
    assert np.abs(codes) == pytest.approx(np.abs(pca_codes / pca_codes.std(axis=0)), abs=0.05)
    assert gan.compute_principal_codes(x[:3], 4, rng).shape == (3, 2)


def test_uniform_noise_has_requested_std():
    noise = gan.sample_uniform_noise((301, 99), 0.3, np.random.default_rng(0))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.3), abs=0.01)


def test_histories_of_unequal_length_are_averaged():
    short_history, long_history = (
        {"epoch": [1, 2], "kl": [4, 2]},
        {"epoch": [1, 1.5, 2], "kl": [2, 1, 0]},
    )
    assert average_histories([short_history, long_history]) == {
        "epoch": [1, 1.5, 2],
        "kl": [3, 2, 1],
    }


def test_gan_keeps_running_average_of_generator_weights(monkeypatch):
    snapshots, original_update = [], RunningAverage.update

    def record_update(self):
        snapshots.append(self.parameters.copy())
        original_update(self)

    monkeypatch.setattr(RunningAverage, "update", record_update)
    averaged_parameters = GAN(width=8, epochs=6).fit(*make_bar_images(20)).generator_.parameters
    step_weights = [math.comb(step + 7, 7) for step in range(len(snapshots))]  # the closed form
    assert np.allclose(
        averaged_parameters, np.average(snapshots, axis=0, weights=step_weights), atol=1e-6
    )


def test_negative_elbo_is_independent_of_beta():
    X, y = make_bar_images(60)
    model = VAE(width=8, epochs=5).fit(X, y)
    assert model.compute_negative_elbo(X, y) == model.set_params(beta=1.0).compute_negative_elbo(
        X, y
    )


def test_gan_samples_both_modes_without_mixing_them():
    """The data is bimodal: each image has a bar at the top or at the bottom, never both."""
    X, y = make_bar_images(600)
    X = X[y != LABELS[1]]
    first_columns = (
        GAN(width=32, state_dim=2, batch=50, epochs=100).fit(X).sample(1000)[:, :, 0] / 255
    )
    top_intensity, bottom_intensity = (
        first_columns[:, :2].mean(axis=1),
        first_columns[:, 4:].mean(axis=1),
    )
    assert np.mean(top_intensity > bottom_intensity) == pytest.approx(0.5, abs=0.1)
    assert np.mean(np.abs(top_intensity - bottom_intensity) < 0.8) < 0.02


def make_sorted_bimodal_images():
    X, y = make_bar_images(12_000)
    return np.concatenate([X[y == LABELS[0]], X[y == LABELS[2]]])


def test_vae_samples_both_modes_of_large_sorted_dataset():
    labels = classify_bar_images(
        VAE(width=32, state_dim=2, epochs=8).fit(make_sorted_bimodal_images()).sample(1000)
    )
    assert np.mean(labels == LABELS[2]) == pytest.approx(0.5, abs=0.1)


def test_gan_latent_mixture_is_centered_on_large_sorted_dataset():
    [mixture] = GAN(width=8, state_dim=2, epochs=1).fit(make_sorted_bimodal_images()).mixtures_
    assert mixture.weights @ mixture.means == pytest.approx(0, abs=0.1)  # the codes have mean 0
