"""Baselines that count interactions."""
