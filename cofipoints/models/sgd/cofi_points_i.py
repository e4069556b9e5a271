"""CoFi-points(i): pointwise preference on item-sets.

Li, Pan and Ming. CoFi-points: Collaborative Filtering via Pointwise Preference Learning on
User/Item-Set. ACM TIST, 2020.

A positive step samples P ⊆ I_u and minimizes -ln σ(mean over P of r(u,i)).
A negative step samples A outside I_u and minimizes -Σ ln(1 - σ(r(u,j))) / |A|.
"""

from cofipoints.kernels.float_math import ONE
from cofipoints.kernels.interaction_graph import InteractionGraph
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sampling import (
    SampleBuffer,
    create_sample_buffer,
    is_selected,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.models.sgd.shared.base import SGD
from cofipoints.models.sgd.shared.gradient_updates import FactorMatrices
from cofipoints.models.sgd.shared.pointwise_updates import (
    POINTWISE_GRID,
    SetParams,
    run_negative_steps,
    run_set_steps,
)


@kernel
def train_item_sets(
    matrices: FactorMatrices,
    graph: InteractionGraph,
    samples: SampleBuffer,
    rho: float,
    separately: bool,
    logistic: bool,
    start_block: int,
    stop_block: int,
) -> None:
    """Run the SGD steps of blocks [start_block, stop_block)."""
    for block in range(start_block, stop_block):
        sample_users(samples, graph, block)
        if is_selected(block, rho):
            sample_negatives(samples, graph, samples.unobserved)
            run_negative_steps(matrices, samples, separately, logistic)
        else:
            sample_positives(samples, graph, samples.items)
            run_set_steps(matrices, samples, samples.items, ONE, logistic)


class CofiPointsI(SGD[SetParams]):
    label = "CoFi-points(i)"
    Params = SetParams
    grid = POINTWISE_GRID
    step_nanoseconds = 20

    def _create_sample_buffer(self) -> SampleBuffer:
        return create_sample_buffer(
            self.seed, self.params.set_size, negative_count=self.params.unobserved_size
        )

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        options = self.params.rho, self.params.separately, True
        train_item_sets(
            self.matrices, self.train.graph, self.sample_buffers[thread], *options, first, last
        )
