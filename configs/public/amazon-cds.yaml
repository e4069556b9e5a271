# The published split of Amazon CDs, with default hyperparameters for every method.
data: amazon-cds
k: 20
metrics: [recall, ndcg]
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
