"""LogisticMF: CoFi-points with sets of size 1.

Johnson. Logistic Matrix Factorization for Implicit Feedback Data. NeurIPS workshop, 2014.

A step minimizes -ln σ(r(u,i)) on an observed item, or -ln(1 - σ(r(u,j))) on an unobserved one.
"""

from cofipoints.models.sgd.cofi_points_i import train_item_sets
from cofipoints.models.sgd.shared.base import SGD
from cofipoints.models.sgd.shared.pointwise_updates import POINTWISE_GRID, PointwiseParams


class LogisticMF(SGD[PointwiseParams]):
    label = "LogisticMF"
    Params = PointwiseParams
    grid = POINTWISE_GRID
    step_nanoseconds = 8

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        options = self.params.rho, False, self.logistic
        train_item_sets(
            self.matrices, self.train.graph, self.sample_buffers[thread], *options, first, last
        )
