# The paper's study of the number of latent factors.
data: [ml100k, ml1m, usertag, netflix5k5k]
study: # each method is run at each point; several lists advance together
  factors: [10, 20, 30]
methods: # the settings that the main search chose; a list here would be searched at each point
  cofi-points-i: {reg: 0.01, rho: 0.8, iterations: 1e5}
  cofi-points-u: {reg: 0.01, rho: 0.8, iterations: 1e5}
overrides:
  ml1m: {methods: {cofi-points-i: {rho: 0.6}}}
