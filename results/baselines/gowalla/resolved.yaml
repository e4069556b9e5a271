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
  ease: {reg: 80}
  slim: {reg: 150}
  gf-cf: {factors: 256, alpha: 0.3}
