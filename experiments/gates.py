"""Logic gate implementations: threshold neurons with fixed weights, and small trained networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from common.nets.activations import sigmoid
from common.nets.losses import Loss, one_hot, softmax_cross_entropy
from common.nets.network import Network, make_dense_layers
from common.optim.optimizers import OPTIMIZERS
from decision_tree import DecisionTree

GATE_INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
XOR = np.array([0, 1, 1, 0])
MIN_CONFIDENCE = 0.9  # training stops once every true class has this probability

Gate = Callable[[np.ndarray], np.ndarray]  # from (rows, inputs) to each row's probability of 1


def make_neuron(weights: Sequence[float], bias: float) -> Gate:
    return lambda x: (x @ weights + bias > 0).astype(int)


def compose_xor(or_gate: Gate, nand_gate: Gate, and_gate: Gate) -> Gate:
    """Return x1 XOR x2 = (x1 OR x2) AND NOT (x1 AND x2). Intermediate outputs are rounded to
    bits."""
    return lambda x: and_gate(np.column_stack([or_gate(x), nand_gate(x)]).round())


AND = make_neuron([1, 1], -1.5)
OR = make_neuron([1, 1], -0.5)
NOT = make_neuron([-1], 0.5)
FIXED_GATES: dict[str, Gate] = {
    "NOT x1": lambda x: NOT(x[:, :1]),
    "AND": AND,
    "OR": OR,
    "XOR": compose_xor(OR, lambda x: NOT(AND(x)[:, None]), AND),
}


def identity(x: np.ndarray) -> np.ndarray:
    return x


def encode_bits_one_hot(x: np.ndarray) -> np.ndarray:
    return np.hstack([1 - x, x])


def append_product(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, x[:, 0] * x[:, 1]])  # on bits, the product is AND


@dataclass(frozen=True)
class TrainedGate:
    gate: Gate
    steps: int | None  # steps until every row stayed correct; None for a non-iterative method


@dataclass(frozen=True, kw_only=True)
class GateConfig:
    """The hyperparameters of a two-class softmax network. The defaults are the baseline."""

    hidden: tuple[int, ...] = (2,)
    activation: str = "relu"
    loss: Loss = softmax_cross_entropy
    optimizer: str = "sgd"
    lr: float = 0.1
    features: Callable[[np.ndarray], np.ndarray] = identity
    auxiliary: bool = False  # a second softmax on the same hidden layer learns x1
    # The initial value of every weight and bias; None draws the weights at random.
    initial_weight: float | None = None

    def make_network(self, rng: np.random.Generator) -> Network:
        layer_sizes = (
            self.features(GATE_INPUTS).shape[1],
            *self.hidden,
            4 if self.auxiliary else 2,
        )
        network = Network.init_random(make_dense_layers(layer_sizes, self.activation), rng)
        if self.initial_weight is not None:
            network.parameters[:] = self.initial_weight
        return network

    def train(
        self, rng: np.random.Generator, max_steps: int, truth_table: np.ndarray = XOR
    ) -> TrainedGate:
        """Run full-batch steps until every row reaches MIN_CONFIDENCE, or for `max_steps`."""
        network, x = self.make_network(rng), self.features(GATE_INPUTS)
        optimizer = OPTIMIZERS[self.optimizer](network.parameters)
        head_labels = (
            np.column_stack([truth_table, GATE_INPUTS[:, 0]]) if self.auxiliary else truth_table
        )
        targets = one_hot(head_labels.ravel().astype(int), 2)  # (rows * heads, 2)

        def predict(points: np.ndarray) -> np.ndarray:
            return compute_probability(network.forward(self.features(points)))

        steps_to_converge = 0
        for step in range(max_steps):
            logits = network.forward(x)
            max_error = np.abs(compute_probability(logits) - truth_table).max()
            if max_error < 1 - MIN_CONFIDENCE:
                break
            if max_error >= 0.5:
                steps_to_converge = step + 1
            _, grad = self.loss(logits.reshape(-1, 2), targets)
            network.backward(grad.reshape(logits.shape) / len(x))
            optimizer.step(network.gradients, self.lr)
        return TrainedGate(predict, steps_to_converge)


def compute_probability(logits: np.ndarray) -> np.ndarray:
    return sigmoid(logits[:, 1] - logits[:, 0])  # the softmax of the first two logits


def train_composed_gates(rng: np.random.Generator, max_steps: int) -> TrainedGate:
    """Train one neuron for each of OR, NAND and AND, with a third of `max_steps` each."""
    truth_tables = OR(GATE_INPUTS), 1 - AND(GATE_INPUTS), AND(GATE_INPUTS)
    trained_gates = [
        GateConfig(hidden=()).train(rng, max_steps // 3, truth_table)
        for truth_table in truth_tables
    ]
    return TrainedGate(
        compose_xor(*(trained_gate.gate for trained_gate in trained_gates)),
        sum(trained_gate.steps or 0 for trained_gate in trained_gates),
    )


def train_tree(rng: np.random.Generator, max_steps: int) -> TrainedGate:
    model = DecisionTree(min_samples_leaf=1, seed=int(rng.integers(2**32))).fit(GATE_INPUTS, XOR)
    return TrainedGate(lambda x: model.predict_proba(x)[:, 1], None)
