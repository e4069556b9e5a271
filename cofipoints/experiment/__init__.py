"""Runs configs and stores results. Import order: config < execution < search < results."""
