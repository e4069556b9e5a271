"""BPR: CoFiSet with sets of size 1.

Rendle, Freudenthaler, Gantner and Schmidt-Thieme. BPR: Bayesian Personalized Ranking from Implicit
Feedback. UAI, 2009.

A step samples i in I_u and an unobserved j, and minimizes -ln σ(r(u,i) - r(u,j)).
"""

from cofipoints.models.sgd.cofiset import SetAgainstOne
from cofipoints.models.sgd.shared.base import SGDParams


class BPR(SetAgainstOne[SGDParams]):
    label = "BPR"
    Params = SGDParams
    step_nanoseconds = 12
