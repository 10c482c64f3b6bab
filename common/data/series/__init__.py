"""Time series: their time columns, their regular grid, and their history of targets."""
