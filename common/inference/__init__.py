"""A fitted model, with its preprocessing, calibration, decision policy and explanations."""
