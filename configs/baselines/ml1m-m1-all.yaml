# All general-purpose methods on the published MovieLens 1M split, tuned on 10% of the training set.
data: ml1m-m1
k: 20
metrics: [recall, ndcg]
split: {valid: 0.1}
search: {patience: 2}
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
