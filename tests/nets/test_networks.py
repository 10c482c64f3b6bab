import numpy as np
import pytest
from model_cases import make_blobs
from sklearn.metrics import log_loss

from common.errors import DivergenceError, InputError
from common.nets import losses
from common.nets.activations import ACTIVATIONS, sample_dropout_mask
from common.nets.gradient_check import copy_as_float64
from common.nets.network import Network, make_dense_layers
from logistic_regression import LogisticRegression
from neural_network import NeuralNetwork, NeuralRegressor

GRADIENT_CHECK_PARAMS = {"hidden": (5, 4), "epochs": 1, "l2": 0.1, "check_gradients": True}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", ["cross_entropy", "one_vs_rest", "mse"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_classifier_gradients_match_finite_differences(activation, loss, class_count):
    model = NeuralNetwork(
        activation=activation, loss=loss, class_weight={0: 3}, **GRADIENT_CHECK_PARAMS
    )
    errors = model.fit(*make_blobs(class_count=class_count)).gradient_errors_
    assert len(errors) == 3 and max(errors) < 1e-6


def test_regressor_gradients_match_finite_differences():
    assert max(NeuralRegressor(**GRADIENT_CHECK_PARAMS).fit(*make_blobs()).gradient_errors_) < 1e-6


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dropout_gradients_match_finite_differences(activation):
    model = NeuralNetwork(activation=activation, dropout=0.4, **GRADIENT_CHECK_PARAMS)
    assert max(model.fit(*make_blobs()).gradient_errors_) < 1e-6


def test_training_loss_matches_log_loss_of_predictions(rng):
    X, y = make_blobs()
    model = NeuralNetwork(hidden=(5, 4), epochs=2, l2=0).fit(X, y)
    metrics = model.backpropagate(model.network_, X, model.make_target_matrix(y), np.ones(90), rng)
    assert metrics["loss"] == pytest.approx(log_loss(y, model.predict_proba(X)), rel=1e-5)


def test_gradient_check_detects_wrong_derivative(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "tanh", lambda x: (np.tanh(x), lambda: 1 - np.tanh(x)))
    with pytest.raises(InputError, match="gradient check failed"):
        NeuralNetwork(**GRADIENT_CHECK_PARAMS).fit(*make_blobs())


def test_dropout_zeroes_requested_fraction_and_preserves_mean():
    mask = sample_dropout_mask(np.ones((500, 200), np.float32), 0.3, np.random.default_rng(0))
    assert np.mean(mask == 0) == pytest.approx(0.3, abs=0.01) and mask.mean() == pytest.approx(
        1, abs=0.01
    )


def test_softmax_is_stable_for_large_logits():
    p = losses.softmax(np.array([[1000, 0], [-1000, -1001]], np.float32))
    assert np.allclose(p, [[1, 0], [0.731, 0.269]], atol=1e-3)


@pytest.mark.parametrize(
    "params",
    [
        *({"optimizer": "sgd"}, {"optimizer": "rmsprop"}, {"loss": "mse"}, {"loss": "one_vs_rest"}),
        *({"activation": "relu"}, {"pretrain": "autoencoder"}, {"pretrain": "denoising"}),
    ],
)
def test_each_configuration_classifies_blobs(params):
    assert (
        NeuralNetwork(hidden=(16, 8), **params).fit(*make_blobs()).score(*make_blobs(seed=1)) > 0.95
    )


def test_default_network_learns_xor():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert NeuralNetwork().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("epochs", [1, 5, None])
@pytest.mark.parametrize("model_class", [NeuralNetwork, LogisticRegression, NeuralRegressor])
def test_excessive_learning_rate_raises_divergence_error(model_class, epochs):
    with pytest.raises(DivergenceError):
        model_class(lr=1e30, epochs=epochs).fit(*make_blobs())


def test_custom_activation_can_be_registered(monkeypatch, cli, pets):
    def softplus(x):
        return np.log1p(np.exp(x)), lambda: 1 / (1 + np.exp(-x))

    options = "--data pets.csv --hidden 8 --activation softplus --check_gradients --json"
    assert "'softplus' is not" in cli("neural_network", options).error
    monkeypatch.setitem(ACTIVATIONS, "softplus", softplus)
    assert cli("neural_network", options).report["accuracy"] == 1


def test_input_gradient_matches_finite_differences():
    rng, (X, _) = np.random.default_rng(0), make_blobs(5)
    network = copy_as_float64(Network.init_random(make_dense_layers((4, 6, 2), "tanh"), rng), rng)
    assert network.backward(np.ones_like(network.forward(X))) is None
    analytic_gradient = network.compute_input_gradient()
    differences = [network.forward(X + h) - network.forward(X - h) for h in 1e-6 * np.eye(4)]
    assert np.allclose(analytic_gradient, np.sum(differences, axis=2).T / 2e-6)


@pytest.mark.parametrize("method", ["autoencoder", "denoising"])
def test_pretraining_learns_principal_direction_of_unlabelled_data(method):
    """The data varies along one direction, so the single hidden unit's weights align with it."""
    rng, direction = np.random.default_rng(0), np.repeat([1.0, 0], 10) / 10**0.5
    X_unlabelled = rng.normal(size=(500, 1)) * direction + rng.normal(0, 0.1, (500, 20))

    def compute_alignment(pretrain):
        model = NeuralNetwork(hidden=(1,), pretrain=pretrain, epochs=1, lr=1e-9)
        W = (
            model.fit(*make_blobs(column_count=20), unlabelled=X_unlabelled)
            .network_.weighted_layers[0]
            .W[:, 0]
        )
        return abs(W @ direction) / np.linalg.norm(W)

    assert compute_alignment(None) < 0.5 and compute_alignment(method) > 0.9


def test_validation_rows_are_excluded_until_early_stopping(monkeypatch):
    (X, y), train_indices = make_blobs(400, noise_std=1), []
    X[:, 3], original_backpropagate = np.arange(400) / 1000, NeuralNetwork.backpropagate

    def record_batch(self, network, x, *args):
        if not hasattr(self, "held_out_"):
            train_indices.extend(np.rint(1000 * x[:, 3]))
        return original_backpropagate(self, network, x, *args)

    monkeypatch.setattr(NeuralNetwork, "backpropagate", record_batch)
    split, epoch_counts = (np.arange(300), np.arange(300, 400)), []
    for labels in y, np.append(y[:300], (y[300:] + 1) % 3):  # wrong validation labels
        epoch_counts.append(NeuralNetwork().fit(X, labels, split=split).history_["epoch"][-1])
    assert set(train_indices) == set(range(300)) and epoch_counts[1] < epoch_counts[0]


def test_early_stopping_prevents_overfitting():
    (X, y), test_data = (
        make_blobs(300, 20, noise_std=2.5),
        make_blobs(3000, 20, noise_std=2.5, seed=1),
    )
    early_stopped_model, overfitted_model = (
        NeuralNetwork(epochs=epochs, l2=0).fit(X, y) for epochs in (None, 100)
    )
    assert (
        log_loss(test_data[1], early_stopped_model.predict_proba(test_data[0]))
        < 1
        < log_loss(test_data[1], overfitted_model.predict_proba(test_data[0]))
    )


def test_training_stops_early_on_separable_classes():
    (X, y), test_data = make_blobs(3000, noise_std=0.1), make_blobs(3000, noise_std=0.1, seed=1)
    network = NeuralNetwork().fit(X, y)
    assert network.history_["epoch"][-1] <= 20 and network.score(*test_data) == 1


def test_regressor_does_not_overfit_small_noisy_dataset(rng):
    """The optimal R^2 is 3 / 7. One fit's R^2 has a std of about 0.05, so three are averaged."""
    scores = []
    for X in rng.normal(size=(3, 1300, 10)):
        y = X[:, :3].sum(axis=1) + 2 * rng.normal(size=1300)
        scores.append(NeuralRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]))
    assert np.mean(scores) > 0.25


def test_regressor_does_not_underfit_small_noiseless_dataset(rng):
    scores = []
    for X in rng.normal(size=(3, 1200, 2)):
        y = np.sin(3 * X[:, 0])
        scores.append(NeuralRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]))
    assert np.median(scores) > 0.8


def test_learned_input_scales_select_informative_feature(rng):
    X = rng.normal(size=(1500, 30))
    model = NeuralRegressor().fit(X, np.abs(X[:, 7]))
    weight_norms = np.linalg.norm(model.network_.dense_layers[0].W, axis=1)
    assert weight_norms[7] > 10 * np.median(weight_norms)


def test_weight_decay_matches_formula():
    X, y = np.zeros((20, 3)), np.arange(20) % 2  # no gradient reaches the first layer's W
    models = [
        NeuralNetwork(hidden=(4,), epochs=2, lr=0.1, l2=0, weight_decay=weight_decay)
        for weight_decay in (0, 0.5)
    ]
    undecayed_weights, decayed_weights = (
        model.fit(X, y).network_.dense_layers[0].W for model in models
    )
    assert np.allclose(decayed_weights, undecayed_weights * (1 - 0.1 * 0.5) * (1 - 0.05 * 0.5))


def test_early_stopping_restores_best_weights(rng):
    """The target is pure noise, so the best weights are from an early epoch and predict E[y]."""
    X, y = rng.normal(size=(750, 30)), rng.normal(size=750)
    train_indices, validation_indices = np.arange(250), np.arange(250, 750)
    model = NeuralRegressor(dropout=0, lr=0.02).fit(X, y, split=(train_indices, validation_indices))
    y_validation = y[model.held_out_.row_indices]
    validation_mse = np.mean((model.held_out_.outputs[:, 0] - y_validation) ** 2)
    assert validation_mse < 1.1 * y_validation.var()
    assert model.score(X, y) < 0.3 < 1 - 2 * min(model.history_["loss"])
