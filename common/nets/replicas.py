"""Data parallelism: split a mini-batch between two threads if the networks are large enough.

The second half runs on replicas: networks that share the parameters but have separate gradients.
The split depends only on the multiplication count, so results do not depend on the core count.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from common.nets.network import Network
from common.optim.training import Metrics
from common.parallel.threads import map_in_threads

# With fewer multiplications per forward pass, a thread's overhead exceeds the time that it saves.
MIN_THREAD_MULTIPLICATIONS = 10**7


class Replicas:
    def __init__(
        self, networks: Sequence[Network], batch_size: int, rng: np.random.Generator
    ) -> None:
        self.networks, self.rngs = networks, rng.spawn(2)
        multiplication_count = batch_size * sum(
            network.multiplication_count for network in networks
        )
        self.is_parallel = multiplication_count >= 2 * MIN_THREAD_MULTIPLICATIONS
        self.replicas = [Network(network.specs, network.parameters) for network in networks]

    def run(self, backpropagate: Callable[..., Metrics], *batch: Any) -> Metrics:
        """Call `backpropagate(*networks, *batch, rng)`, which fills the gradients of a mean loss,
        and return its metrics. If the batch is split, both are averaged over the two halves."""
        row_count = batch[0].shape[0]
        if not self.is_parallel or row_count < 2:
            return backpropagate(*self.networks, *batch, self.rngs[0])

        def backpropagate_half(index: int) -> Metrics:
            half_batch = [
                array[row_count // 2 :] if index else array[: row_count // 2] for array in batch
            ]
            return backpropagate(
                *(self.replicas if index else self.networks), *half_batch, self.rngs[index]
            )

        first_metrics, second_metrics = map_in_threads(backpropagate_half, [0, 1])
        # The halves differ in size by at most one row, so they are weighted equally.
        for network, replica in zip(self.networks, self.replicas):
            network.gradients[:] += replica.gradients
            network.gradients[:] *= 0.5
        return {name: (first_metrics[name] + second_metrics[name]) / 2 for name in first_metrics}
