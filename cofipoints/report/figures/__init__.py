"""Plots. Import these modules lazily: matplotlib is slow to import."""
