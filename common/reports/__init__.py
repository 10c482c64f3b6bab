"""The outputs of a run: text, figures and predictions."""
