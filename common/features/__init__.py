"""Preprocessing, always fitted on the training rows only."""
