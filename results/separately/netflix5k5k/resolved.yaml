k: [5]
metrics: [precision, recall, f1, ndcg, one-call]
data: netflix5k5k
split: {copies: 3, seed: 0, by: random, test: 0.5, min_user_pairs: 1, min_item_pairs: 1,
  refit: false}
repeats: false
cold_users: popular
search: {kind: grid, trials: 40, per_copy: false}
seed: 0
study:
  separately: [false, true]
methods:
  cofi-points-i: {reg: 0.01, rho: 0.8, iterations: 100000.0}
  cofi-points-u: {reg: 0.01, rho: 0.8, iterations: 100000.0}
