# Three published splits in one report, with default hyperparameters for every method.
data: [gowalla, amazon-cds, ml1m-m1]
k: 20
metrics: [recall, ndcg]
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
