"""A trained model with external IDs: serialization, requests and result files."""
