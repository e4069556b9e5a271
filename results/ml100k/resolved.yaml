k: [5]
metrics: [precision, recall, f1, ndcg, one-call]
data: ml100k
split: {copies: 3, seed: 0, by: random, test: 0.5, min_user_pairs: 1, min_item_pairs: 1,
  refit: false}
repeats: false
cold_users: popular
search: {kind: grid, trials: 40, per_copy: false}
seed: 0
study: {}
methods:
  poprank: {}
  mf:
    reg: [0.001, 0.01, 0.1]
    rho: [0.2, 0.4, 0.6, 0.8]
    iterations: [1000.0, 10000.0, 100000.0]
  bpr:
    reg: [0.001, 0.01, 0.1]
    iterations: [1000.0, 10000.0, 100000.0]
    beta_v: [0.001, 0.01, 0.1]
  logistic-mf:
    reg: [0.001, 0.01, 0.1]
    rho: [0.2, 0.4, 0.6, 0.8]
    iterations: [1000.0, 10000.0, 100000.0]
  svdpp:
    reg: [0.001, 0.01, 0.1]
    rho: [0.2, 0.4, 0.6, 0.8]
    iterations: [1000.0, 10000.0, 100000.0]
  fism-auc:
    reg: [0.001, 0.01, 0.1]
    iterations: [1000.0, 10000.0, 100000.0]
    exponent: [0.5, 0.75]
  neumf:
    factors: 128
    batch_size: 1024
    negatives: 10
    learning_rate: 0.0002
    dense_adam: true
    epochs: [4, 6, 8, 12, 16, 24]
  neupr:
    epochs: [10, 20, 40, 80]
  cofiset:
    reg: [0.001, 0.01, 0.1]
    iterations: [1000.0, 10000.0, 100000.0]
  gbpr:
    reg: [0.001, 0.01, 0.1]
    iterations: [1000.0, 10000.0, 100000.0]
  cofi-points-i:
    reg: [0.001, 0.01, 0.1]
    rho: [0.2, 0.4, 0.6, 0.8]
    iterations: [1000.0, 10000.0, 100000.0]
  cofi-points-u:
    reg: [0.001, 0.01, 0.1]
    rho: [0.2, 0.4, 0.6, 0.8]
    iterations: [1000.0, 10000.0, 100000.0]
