"""The built-in datasets: registry, download and synthetic generators."""
