"""Neural network components, with each derivative next to its forward computation."""
