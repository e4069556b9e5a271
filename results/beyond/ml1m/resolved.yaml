k: [5]
metrics: [precision, recall, f1, ndcg, one-call]
data: ml1m
split: {copies: 3, seed: 0, by: random, test: 0.5, min_user_pairs: 1, min_item_pairs: 1,
  refit: false}
repeats: false
cold_users: popular
search: {kind: grid, trials: 40, metric: ndcg@50, per_copy: false}
seed: 0
study: {}
methods:
  cofi-points-i: {reg: 0.01, rho: 0.6, iterations: 100000.0}
  cofi-points-u: {reg: 0.01, rho: 0.8, iterations: 100000.0}
  item-knn:
    neighbours: [30, 100, 300, 1000]
    shrink: [0, 20, 100]
  user-knn: search
  rp3beta: search
  slim: search
  gf-cf: search
  ease:
    reg: [40, 60, 90, 130, 200, 300, 450, 700, 1000, 1500, 2200, 3300]
  ials:
    reg: [35, 60, 100, 170]
    confidence: [6, 12, 24]
  cofi-points-ui:
    reg: [0.007, 0.009, 0.012, 0.015]
    history: [0.1, 0.3, 0.6]
  cofi-blend: {}
