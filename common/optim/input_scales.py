"""A learned scale for each input, as in RealMLP (Holzmueller, Grinsztajn and Steinwart, 2024).

The first-layer weights of input j are factored as W_j = s_j V_j, where all V_j have equal norm. By
the chain rule, dL/ds_j = V_j . dL/dW_j and dL/dV_j = s_j dL/dW_j. The scales start small and have a
high learning rate, so the scales of informative inputs grow before the network can overfit the
uninformative ones.

A step that increases |V_j| multiplies the next s_j, so a scale can grow exponentially. This happens
for rarely non-zero inputs: Adam takes full-size steps on their few gradients, and with thousands of
inputs |V_j| is only a few step sizes. The scales are therefore clipped at MAX_SCALE.
"""

import numpy as np

from common.optim.optimizers import Adam

INITIAL_SCALE, SCALE_LR_FACTOR, MIN_SCALE = 0.1, 10, 0.01
# On 18 data sets, a limit of 3 worsened one score by 5%; 10 worsened none by more than 1%.
MAX_SCALE = 10


class AdamWithScales(Adam):
    def __init__(
        self, parameters: np.ndarray, first_layer_shape: tuple[int, ...], weight_decay: float
    ) -> None:
        """`parameters` must start with the first layer's W, of shape `first_layer_shape`."""
        super().__init__(parameters)
        self.W = parameters[: np.prod(first_layer_shape)].reshape(first_layer_shape)
        self.row_norm = float(np.linalg.norm(self.W, axis=1).mean())
        self.weight_decay = weight_decay
        self.W *= INITIAL_SCALE
        self.scale_optimizer = Adam(np.empty(len(self.W), parameters.dtype))

    def step(self, g: np.ndarray, lr: float) -> None:
        W, s, dW = self.W, self.scale_optimizer.w, g[: self.W.size].reshape(self.W.shape)
        s[:] = np.sqrt(np.einsum("jk,jk->j", W, W)) / self.row_norm + 1e-9
        W /= s[:, None]  # now V
        ds = np.einsum("jk,jk->j", W, dW)
        dW *= s[:, None]
        super().step(g, lr)
        self.scale_optimizer.step(ds, SCALE_LR_FACTOR * lr)
        decay_factor = 1 - SCALE_LR_FACTOR * lr * self.weight_decay
        W *= np.clip(s * decay_factor, MIN_SCALE, MAX_SCALE)[:, None]
