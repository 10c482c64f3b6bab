"""Early stopping: end training once the validation loss has stopped improving."""

import math

import numpy as np

# After an improvement at step t, training continues for WAIT_FRACTION * t + MIN_WAIT_STEPS steps.
WAIT_FRACTION, MIN_WAIT_STEPS = 0.3, 100
MIN_IMPROVEMENT = 0.03  # fraction of the loss; smaller decreases do not extend training
# Below this fraction of the initial loss, the required improvement is constant.
MIN_LOSS_FRACTION = 0.2


class EarlyStopping:
    def __init__(self, parameters: np.ndarray, initial_loss: float) -> None:
        self.best_parameters, self.best_loss, self.best_step = parameters.copy(), math.inf, 0
        self.loss_threshold, self.stop_step = math.inf, 0.0
        self.min_reference_loss = MIN_LOSS_FRACTION * initial_loss

    def should_stop(self, loss: float, parameters: np.ndarray, step: int) -> bool:
        """Record the validation `loss` of `parameters`, and return True if training should stop."""
        if loss < self.best_loss:
            self.best_parameters, self.best_loss, self.best_step = parameters.copy(), loss, step
        if loss < self.loss_threshold:
            self.loss_threshold = loss - MIN_IMPROVEMENT * max(loss, self.min_reference_loss)
            self.stop_step = step * (1 + WAIT_FRACTION) + MIN_WAIT_STEPS
        return step >= self.stop_step
