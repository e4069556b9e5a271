"""Top-k ranking: queries, the ranker interface and the general-purpose rankers."""
