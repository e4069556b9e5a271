# Three linear baselines on the published split of Gowalla, to compare with published results.
data: gowalla
k: 20
metrics: [recall, ndcg]
methods:
  ease: {reg: 80}
  slim: {reg: 150} # the BARS benchmark's value, 0.005, times the user count
  gf-cf: {factors: 256, alpha: 0.3} # the values of the GF-CF authors
