"""Hyperparameter search and selection on the validation set."""
