# The published split of MovieLens 1M, with default hyperparameters for every method.
data: ml1m-m1
k: 20
metrics: [recall, ndcg]
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
