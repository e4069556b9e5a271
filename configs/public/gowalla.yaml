# The published split of Gowalla, with default hyperparameters for every method.
data: gowalla
k: 20
metrics: [recall, ndcg]
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
