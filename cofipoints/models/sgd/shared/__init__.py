"""The base class, compiled updates and fold-in solver of the SGD models."""
