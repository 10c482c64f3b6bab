"""Read a file, or the built-in MNIST, into a Dataset."""
