# The published split of Amazon Books, with default hyperparameters for every method.
data: amazon-book
k: 20
metrics: [recall, ndcg]
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
