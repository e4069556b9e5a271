"""Latent factor models trained by stochastic gradient descent (SGD), one for each module."""
