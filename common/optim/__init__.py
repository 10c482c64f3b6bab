"""Optimizers, the learning-rate schedule, early stopping, weight averaging and linear solvers."""
