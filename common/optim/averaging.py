"""Weight averaging: the mean of recent weights is less noisy than the latest weights."""

import numpy as np

DECAY_POWER = 8  # the average mainly covers the last 1 / DECAY_POWER of the steps


class RunningAverage:
    def __init__(self, parameters: np.ndarray) -> None:
        self.parameters, self.values, self.step_count = parameters, parameters.copy(), 0

    def update(self) -> None:
        self.step_count += 1
        delta = self.parameters - self.values
        delta *= DECAY_POWER / (self.step_count + DECAY_POWER - 1)
        self.values += delta
