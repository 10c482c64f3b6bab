"""Fit, score, search and compare models. Nothing here imports click."""
