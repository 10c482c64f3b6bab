"""Classification and regression: their targets, strata, metrics and baselines."""
