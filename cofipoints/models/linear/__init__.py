"""Neighborhood, linear and closed-form models."""
