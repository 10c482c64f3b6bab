"""Experiments built from the models' components. Run one with `python -m experiments.NAME`."""
