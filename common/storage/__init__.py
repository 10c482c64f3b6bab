"""Atomic file writing, and the model file format with its migrations."""
