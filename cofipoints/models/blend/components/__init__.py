"""The registry of blend components."""

from cofipoints.models.blend.component import BlendComponent
from cofipoints.models.blend.components import (
    baskets,
    factor_models,
    random_walk,
    repeats,
    ridge,
    short_term,
    similarity,
    statistics,
    transitions,
    trends,
    user_neighbors,
)

# In the order of fitting, which is also the order of the reranker's features.
COMPONENT_CLASSES: list[type[BlendComponent]] = [
    factor_models.CofiComponent,
    factor_models.AlsComponent,
    statistics.StatisticsComponent,
    similarity.SimilarityComponent,
    random_walk.RandomWalkComponent,
    ridge.RidgeComponent,
    transitions.TransitionComponent,
    user_neighbors.UserKnnComponent,
    trends.TrendComponent,
    repeats.RepeatComponent,
    baskets.BasketComponent,
    short_term.ShortTermComponent,
]
