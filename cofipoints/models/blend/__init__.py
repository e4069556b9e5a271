"""cofi-blend: a two-stage recommender. Components retrieve candidates, and an MLP reranks them."""
