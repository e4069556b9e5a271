"""Config parsing. A config is fully validated before any training starts."""
