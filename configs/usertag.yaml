# Reproduces the paper's results on UserTag, with its full hyperparameter grid.
data: usertag
split: {copies: 3, seed: 0}
k: 5
methods:
  poprank: {}
  mf: &pointwise
    reg: [0.001, 0.01, 0.1]
    rho: [0.2, 0.4, 0.6, 0.8]
    iterations: [1e3, 1e4, 1e5]
  bpr:
    <<: &pairwise
      reg: [0.001, 0.01, 0.1]
      iterations: [1e3, 1e4, 1e5]
    beta_v: [0.001, 0.01, 0.1] # searched independently of reg, as the slides allow
  logistic-mf: *pointwise
  svdpp: *pointwise
  fism-auc:
    <<: *pairwise
    exponent: [0.5, 0.75] # not in the slides; the FISM paper tunes it
  neumf: # hyperparameters other than epochs were tuned on a hold-out of the training set
    factors: 128
    batch_size: 1024
    negatives: 10
    learning_rate: 0.0002
    dense_adam: true
    epochs: [4, 6, 8, 12, 16, 24]
  neupr: {epochs: [10, 20, 40, 80]}
  cofiset: *pairwise
  gbpr: *pairwise
  cofi-points-i: *pointwise
  cofi-points-u: *pointwise
