"""A multilayer perceptron, trained by backpropagation and mini-batch gradient descent.

The forward pass starts from h_0 = x. With an activation f, such as relu or tanh:

    h_(k+1) = f(h_k W_k + b_k)          a hidden layer
    z       = h W + b                   the last layer, which gives the logits

A loss L from common/nets/losses.py compares z with the target t, and also returns its gradient
d = dL/dz. It is the cross-entropy by default, or the squared error for regression. The backward
pass propagates d through the layers by the chain rule:

    d       = d * w / batch size        for the mean over the rows, with sample weights w
    dL/dW_k = h_k.T d                   plus l2 W_k, for a penalty of l2 / 2 |W|^2
    dL/db_k = sum of d over the rows
    d       = (d W_k.T) * f'            for the previous layer, where f' is the derivative of f

Each step computes these gradients on a mini-batch, and the optimizer, Adam by default, updates the
weights at the learning rate lr. An epoch is one pass over the rows. There are two regimes.

Early stopping, the default, uses relu and a constant lr. Training stops when the running average of
the weights no longer improves on validation rows. The best average is then fine-tuned on all rows,
and the result is kept only if its loss on them is lower. Without --pretrain, Adam also learns a
scale for each input (common/optim/input_scales.py). Two more regularisers are enabled:

    h, f' = h * mask, f' * mask         dropout 0.1: mask is 0 with probability 0.1, else 1 / 0.9
    W = W (1 - lr weight_decay)         weight decay 0.05, after each step

On tabular data, a piecewise-linear encoding of numeric features is added, and five such networks
are averaged, each stopped on a different fifth of the rows (common/evaluation/fitting.py).

With --epochs or --conv, the epoch count is fixed, lr decays linearly to zero, and the regulariser
is the l2 penalty. --conv adds convolutions (common/nets/convolution.py) and, for classes,
label smoothing. Without it, images become edges and learned filter responses, projected by RECIPE.

The default values of both regimes are set in common/nets/defaults.py.

    python neural_network.py --batch 200 --epochs 10 --dropout 0.5
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import click
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from common.arrays.sparse import Matrix, take_rows
from common.cli.command import Command, format_examples, model_options
from common.cli.options import classifier_options, regression_option
from common.cli.runner import run
from common.data.dataset import Dataset
from common.data.splitting.splitter import Split, Splitter
from common.features.pipeline import Recipe
from common.models.estimator import Classifier, Encoding, StandardRegressor
from common.models.findings import OutOfFoldPredictions
from common.models.inputs import as_float32, flatten
from common.models.params import Count, Fraction, NonNegative, Positive, Range, Seed
from common.nets import losses
from common.nets.activations import ACTIVATIONS, sample_dropout_mask
from common.nets.convolution import resolve_image_shape, shift_randomly
from common.nets.defaults import choose_hyperparameters, init_network
from common.nets.estimator import EvalSets, NetworkEstimator, TrainingSet
from common.nets.gradient_check import check_gradients
from common.nets.layers import ActivationName
from common.nets.network import Network
from common.nets.pretraining import pretrain
from common.nets.replicas import Replicas
from common.optim.averaging import RunningAverage
from common.optim.early_stopping import EarlyStopping
from common.optim.input_scales import AdamWithScales
from common.optim.optimizers import OPTIMIZERS, Optimizer
from common.optim.training import Metrics, compute_lr_factor, log_training, make_minibatches

RECIPE = Recipe("lda", 50, edge_dims=80)  # default preprocessing for images
LABEL_SMOOTHING = 0.1  # used only with `conv`
MAX_STEPS = 100_000
SMALL_DATA_STEPS = 200  # the step count if there are too few rows for a validation set
FINE_TUNING_FRACTION = 0.25  # steps on all rows after early stopping, relative to the best step


@dataclass(eq=False, kw_only=True)
class NeuralModel(NetworkEstimator):
    """Hyperparameters left as None are chosen from the data, in common/nets/defaults.py."""

    hidden: tuple[Count, ...] | None = None
    conv: tuple[Count, ...] | None = None  # filters in each convolution layer
    activation: ActivationName | None = None
    batch: Count | None = None
    epochs: Count | None = None
    optimizer: Literal["adam", "sgd", "rmsprop"] = "adam"
    lr: Positive | None = None
    dropout: Fraction | None = None
    l2: NonNegative | None = None
    weight_decay: NonNegative | None = None
    shift: Annotated[int, Range(0, 64)] = 0
    image_shape: tuple[Count, ...] | None = None  # required for flattened non-square images
    pretrain: Literal["autoencoder", "denoising"] | None = None
    noise: Fraction = 0.5
    check_gradients: bool = False
    seed: Seed = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        unlabelled: ArrayLike | None = None,
        eval_sets: EvalSets | None = None,
        split: Split | None = None,
    ) -> Self:
        """Fit the network. `unlabelled` replaces X in pre-training, `eval_sets` are scored after
        every epoch, and `split` holds the training and validation indices for early stopping."""
        shape = self.image_shape or getattr(X, "shape", ())[1:]
        X = self.validate_inputs(self.training_rows(flatten(X) if self.takes_pixels else X))
        (row_count, input_count), rng = X.shape, np.random.default_rng(self.seed)
        self.shape_ = (input_count,)
        if self.takes_pixels:
            self.shape_ = resolve_image_shape(shape, input_count)
        y, w = self.prepare_targets(y, sample_weight, row_count)
        T, w = self.make_target_matrix(y), (w / w.mean()).astype(np.float32)

        params = self.chosen_ = choose_hyperparameters(self, X, y)
        network = init_network(self, T, w, rng)
        if self.pretrain:
            noise = self.noise if self.pretrain == "denoising" else 0.0
            pretraining_inputs = X if unlabelled is None else self.validate_inputs(unlabelled)
            pretrain(network, params.activation, pretraining_inputs, noise, rng)
        self.gradient_errors_ = []
        if self.check_gradients:
            batch = X[:8], T[:8], w[:8]
            self.gradient_errors_ = check_gradients(network, self.backpropagate, batch, self.seed)

        self.curves_, eval_sets = {}, eval_sets or {}
        if params.epochs:
            weights = self.train_for_epochs(network, (X, T, w), params.epochs, eval_sets, rng)
        else:
            splitter = Splitter(self.seed)
            split = split or splitter.make_validation_split(Dataset.from_arrays(X, y, self.task))
            weights = self.train_with_early_stopping(network, (X, T, w), split, eval_sets, rng)
        self.network_ = Network(network.specs, weights)
        return self

    def train_for_epochs(
        self, network: Network, data: TrainingSet, epochs: int, eval_sets: EvalSets, rng: Generator
    ) -> np.ndarray:
        """Return the weights after `epochs`, over which the learning rate decays to zero."""
        params, row_count = self.chosen_, data[0].shape[0]
        take_step = self.make_step(network, data, row_count, rng)
        step_count = epochs * math.ceil(row_count / params.batch)
        with log_training(step_count, network.parameters) as log:
            for _ in range(epochs):
                for batch in make_minibatches(np.arange(row_count), params.batch, rng):
                    lr = params.lr * compute_lr_factor(log.step, step_count)
                    log.record_metrics(take_step(batch, lr))
                log.end_epoch()
                self.record_curves(network, eval_sets, log.epoch)
        self.history_ = log.history
        return network.parameters

    def train_with_early_stopping(
        self, network: Network, data: TrainingSet, split: Split, eval_sets: EvalSets, rng: Generator
    ) -> np.ndarray:
        """Return the averaged weights with the lowest validation loss, fine-tuned on all rows."""
        (X, T, w), (train_indices, val_indices), params = data, split, self.chosen_
        X_val, T_val, w_val = X[val_indices], T[val_indices], w[val_indices]
        take_step = self.make_step(network, data, len(train_indices), rng)
        average = RunningAverage(network.parameters)
        averaged_network = Network(network.specs, average.values)
        initial_loss = self.compute_mean_loss(network, X_val, T_val, w_val)
        early_stopping = EarlyStopping(network.parameters, initial_loss)

        def run_epoch(row_indices: np.ndarray) -> None:
            for batch in make_minibatches(row_indices, params.batch, rng):
                log.record_metrics(take_step(batch, params.lr))
                average.update()
            log.end_epoch()
            self.record_curves(averaged_network, eval_sets, log.epoch)

        with log_training(None, network.parameters) as log:
            # Train until the validation loss stops improving, then restore the best weights.
            while len(val_indices) and log.step < MAX_STEPS:
                run_epoch(train_indices)
                val_loss = self.compute_mean_loss(averaged_network, X_val, T_val, w_val)
                if early_stopping.should_stop(val_loss, average.values, log.step):
                    break
            network.parameters[:] = average.values[:] = early_stopping.best_parameters
            val_predictions = self.convert_logits(averaged_network.predict(X_val))
            self.held_out_ = OutOfFoldPredictions(val_indices, val_predictions)

            # Fine-tune on all rows, including the validation rows.
            loss_before = self.compute_mean_loss(averaged_network, X, T, w)
            fine_tuning_steps = int(FINE_TUNING_FRACTION * early_stopping.best_step)
            last_step = log.step + fine_tuning_steps if len(val_indices) else SMALL_DATA_STEPS
            while log.step < last_step:
                run_epoch(np.arange(len(T)))
            loss_after = self.compute_mean_loss(averaged_network, X, T, w)
        self.history_ = log.history
        return average.values if loss_after < loss_before else early_stopping.best_parameters

    def make_optimizer(self, network: Network) -> Optimizer:
        if self.optimizer == "adam" and self.stops_early and not self.pretrain:
            first_layer_shape = network.dense_layers[0].W.shape
            return AdamWithScales(network.parameters, first_layer_shape, self.chosen_.weight_decay)
        return OPTIMIZERS[self.optimizer](network.parameters)

    def make_step(
        self, network: Network, data: TrainingSet, row_count: int, rng: Generator
    ) -> Callable[[np.ndarray, float], Metrics]:
        """Return `take_step(batch, lr)`, which updates the weights on one mini-batch."""
        (X, T, w), params, optimizer = data, self.chosen_, self.make_optimizer(network)
        replicas = Replicas([network], min(params.batch, row_count), rng)  # splits large batches
        W = network.parameters[: network.weight_count]  # a view of all weights, without the biases

        def take_step(batch: np.ndarray, lr: float) -> Metrics:
            metrics = replicas.run(self.backpropagate, take_rows(X, batch), T[batch], w[batch])
            optimizer.step(network.gradients, lr)
            if params.weight_decay:
                W[:] *= 1 - lr * params.weight_decay
            return metrics

        return take_step

    def backpropagate(
        self, network: Network, x: Matrix, t: np.ndarray, w: np.ndarray, rng: Generator
    ) -> Metrics:
        """Fill the network's gradients of the weighted mean loss, for one mini-batch."""
        params, layers = self.chosen_, network.dense_layers
        f = ACTIVATIONS[params.activation]
        x = shift_randomly(x, self.shape_, self.shift, rng) if self.shift else x
        for layer in network.convolution_layers:
            x = layer.forward(x)

        h, f_prime = [x], []
        for layer in layers[:-1]:
            activation, compute_derivative = f(h[-1] @ layer.W + layer.b)
            h.append(activation)
            f_prime.append(compute_derivative())
            if params.dropout:
                mask = sample_dropout_mask(activation, params.dropout, rng)
                h[-1], f_prime[-1] = h[-1] * mask, f_prime[-1] * mask
        z = h[-1] @ layers[-1].W + layers[-1].b

        L, d = self.compute_loss(z, t)  # for the cross-entropy, d = softmax(z) - t
        loss = L @ w / len(w)
        d *= w[:, None] / len(w)  # now the gradient of the weighted mean loss
        for k, layer in reversed(list(enumerate(layers))):
            layer.dW[:] = h[k].T @ d
            layer.db[:] = d.sum(axis=0)
            if k > 0:
                d = np.dot(d, layer.W.T) * f_prime[k - 1]
        if network.convolution_layers:
            network.backward(d @ layers[0].W.T, layers=network.convolution_layers)
        if params.l2:
            W = network.parameters[: network.weight_count]  # the biases are not penalised
            loss += params.l2 / 2 * (W @ W)
            network.gradients[: network.weight_count] += params.l2 * W
        return {"loss": loss} | self.compute_metrics(z, t)

    @property
    def takes_pixels(self) -> bool:
        return bool(self.conv or self.shift)

    @property
    def stops_early(self) -> bool:
        return not (self.epochs or self.conv)

    @property
    def encoding(self) -> Encoding:
        return "piecewise" if self.stops_early else "standard"

    def get_inactive_params(self) -> dict[str, str]:
        return {} if self.pretrain == "denoising" else {"noise": "`pretrain='denoising'`"}


@dataclass(eq=False, kw_only=True)
class NeuralNetwork(NeuralModel, Classifier, tag="neural_network"):
    loss: Literal["cross_entropy", "one_vs_rest", "mse"] = "cross_entropy"

    def make_target_matrix(self, y: np.ndarray) -> np.ndarray:
        class_count = len(self.classes_)
        encode = losses.one_hot if self.loss == "one_vs_rest" else losses.encode_class_targets
        t = encode(y, class_count)
        return t + LABEL_SMOOTHING * (1 / class_count - t) if self.conv else t

    def compute_loss(self, z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_sigmoid = self.loss == "one_vs_rest" or z.shape[1] == 1
        if self.loss == "mse":
            loss_fn = losses.sigmoid_squared_error if is_sigmoid else losses.softmax_squared_error
        else:
            loss_fn = losses.sigmoid_cross_entropy if is_sigmoid else losses.softmax_cross_entropy
        return loss_fn(z, t)

    def compute_metrics(self, z: np.ndarray, t: np.ndarray) -> Metrics:
        return {"accuracy": losses.compute_accuracy(z, t)}

    def convert_logits(self, z: np.ndarray) -> np.ndarray:
        z = losses.expand_binary_logits(z)
        if self.loss == "one_vs_rest":
            z = -losses.softplus(-z)  # log sigmoid(z): the softmax scales the sigmoids to sum to 1
        return losses.softmax(z)

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        return losses.expand_binary_logits(self.compute_logits(X))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.convert_logits(self.class_scores(X))


@dataclass(eq=False, kw_only=True)
class NeuralRegressor(NeuralModel, StandardRegressor, tag="neural_regressor"):
    """A linear output with squared error, so d = z - t. It is fitted to the standardised target."""

    def make_target_matrix(self, y: np.ndarray) -> np.ndarray:
        return as_float32(y[:, None])

    def compute_loss(self, z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return losses.squared_error(z, t)

    def convert_logits(self, z: np.ndarray) -> np.ndarray:
        return self.inverse_transform_target(z)[:, None]

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.inverse_transform_target(self.compute_logits(X))


@click.command(
    cls=Command,
    epilog=format_examples(
        "neural_network.py --conv 32,64 --shift 1",
        "neural_network.py --data examples/moons.csv --hidden 64,64 --plot network.png",
    ),
)
@model_options(
    NeuralNetwork,
    hidden="Units in each hidden layer, such as 256,128.  [default: from the data and task]",
    conv="Filters in each convolution layer, for images, such as 32,64.  [default: none]",
    activation="The hidden activation function.  [default: relu; tanh or silu with --epochs]",
    loss="The loss function; one_vs_rest uses an independent sigmoid for each class.",
    optimizer="The algorithm that updates the weights.",
    batch="Rows in a mini-batch.  [default: 64 or more, by row count; 200 with --epochs]",
    epochs="Passes over the training rows.  [default: early stopping]",
    lr="The learning rate; with --epochs it decays to zero.  [default: about 0.004]",
    l2="L2 penalty, added to the mean loss.  [default: 1 / rows with --epochs, else 0]",
    weight_decay="Decoupled weight decay, scaled by --lr.  [default: 0.05; 0 with --epochs]",
    dropout="Fraction of hidden units dropped at each step.  [default: 0.1; 0 with --epochs]",
    shift="Randomly translate each training image by up to this many pixels.",
    pretrain="Pre-train each hidden layer as an autoencoder.  [default: none]",
    noise="Fraction of a denoising autoencoder's inputs that is set to zero.",
    check_gradients="First compare backpropagation with finite differences.",
)
@regression_option
@classifier_options
def main(**options: Any) -> None:
    """Train a neural network, score it, and predict with it."""
    run("neural_network", options, NeuralNetwork, RECIPE, NeuralRegressor)


if __name__ == "__main__":
    main()
