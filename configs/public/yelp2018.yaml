# The published split of Yelp2018, with default hyperparameters for every method.
data: yelp2018
k: 20
metrics: [recall, ndcg]
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
