"""Helpers for dense arrays, sparse matrices and data frames."""
