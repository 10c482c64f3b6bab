"""Parallelism: threads for numpy operations, processes for whole fits."""
