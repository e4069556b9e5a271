# Runs in a few seconds on synthetic data, with no download.
data: demo
methods:
  poprank: {}
  bpr: {reg: [0.01, 0.1], iterations: [1e3, 1e4]}
  cofi-points-i: {reg: [0.01, 0.1], iterations: [1e3, 1e4]}
  cofi-points-u: {reg: [0.01, 0.1], iterations: [1e3, 1e4]}
