k: [20]
metrics: [recall, ndcg]
data: ml1m-m1
split: {seed: 0, valid: 0.1, refit: true}
repeats: false
cold_users: popular
search: {kind: grid, trials: 40, per_copy: false, patience: 2}
seed: 0
study: {}
methods:
  poprank: {}
  mf: search
  bpr: search
  logistic-mf: search
  svdpp: search
  fism-auc: search
  neumf: search
  neupr: search
  cofiset: search
  gbpr: search
  cofi-points-i: search
  cofi-points-u: search
  item-knn: search
  user-knn: search
  rp3beta: search
  ease: search
  slim: search
  gf-cf: search
  ials: search
  lightgcn: search
  mult-vae: search
  cofi-points-ui: search
  cofi-blend: {}
