"""Readers for IDX, .npz, libsvm, Parquet and image files."""
