# Compares this package's methods with strong baselines on the paper's datasets.
data: [ml100k, ml1m, usertag, netflix5k5k]
search: {metric: ndcg@50} # with one validation item per user, a large cutoff reduces the variance
methods:
  cofi-points-i: {reg: 0.01, rho: 0.8, iterations: 1e5} # selected by the paper's grid search
  cofi-points-u: {reg: 0.01, rho: 0.8, iterations: 1e5}
  item-knn: {neighbours: [30, 100, 300, 1000], shrink: [0, 20, 100]}
  user-knn: search
  rp3beta: search
  slim: search
  gf-cf: search
  ease: {reg: [40, 60, 90, 130, 200, 300, 450, 700, 1000, 1500, 2200, 3300]}
  ials: {reg: [35, 60, 100, 170], confidence: [6, 12, 24]}
  cofi-points-ui: {reg: [0.007, 0.009, 0.012, 0.015], history: [0.1, 0.3, 0.6]}
  cofi-blend: {} # untuned
overrides:
  ml1m: {methods: {cofi-points-i: {rho: 0.6}}}
