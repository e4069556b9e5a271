"""MF: LogisticMF's steps with the squared loss.

Pan, Zhou, Cao, Liu, Lukose, Scholz and Yang. One-Class Collaborative Filtering. ICDM, 2008.

A step minimizes ½(r(u,i) - 1)² on an observed item, or ½r(u,j)² on an unobserved one.
"""

from cofipoints.models.sgd.logistic_mf import LogisticMF


class MF(LogisticMF):
    label = "MF"
    logistic = False
