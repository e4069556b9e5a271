"""Neural collaborative filtering (NCF): NeuMF and NeuPR."""
