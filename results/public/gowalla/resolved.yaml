k: [20]
metrics: [recall, ndcg]
data: gowalla
split: {seed: 0, refit: true}
repeats: false
cold_users: popular
search: {kind: grid, trials: 40, per_copy: false}
seed: 0
study: {}
methods:
  poprank: {}
  item-knn: {}
  rp3beta: {}
  cofi-points-ui: {}
  cofi-blend: {}
