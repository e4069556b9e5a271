# The paper's comparison of per-item and per-set updates for unobserved items.
data: [ml100k, ml1m, usertag, netflix5k5k]
study: # every method runs at every sweep point; multiple lists are zipped
  separately: [false, true]
methods: # hyperparameters from the main search; a list would be searched at every sweep point
  cofi-points-i: {reg: 0.01, rho: 0.8, iterations: 1e5}
  cofi-points-u: {reg: 0.01, rho: 0.8, iterations: 1e5}
overrides:
  ml1m: {methods: {cofi-points-i: {rho: 0.6}}}
