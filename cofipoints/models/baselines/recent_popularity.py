"""Recent popularity: ranks items by their time-decayed user count, equally for all users."""

from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.errors import DataError
from cofipoints.models.baselines.popularity import NonPersonalizedMethod
from cofipoints.ranking.factors import Factors, make_constant_ranker
from cofipoints.ranking.popularity import DEFAULT_HALF_LIFE, compute_popularity
from cofipoints.utils.validation import Settings


class RecentPopularParams(Settings):
    half_life: float = Field(
        DEFAULT_HALF_LIFE,
        gt=0,
        le=1,
        description="the half-life of a count, as a fraction of all pairs in time order",
    )


class RecentPopular(NonPersonalizedMethod[RecentPopularParams]):
    label = "Recently popular"
    Params = RecentPopularParams
    grid = {"half_life": [0.01, 0.03, 0.1, 0.3]}
    uses_times = True

    def ranker(self) -> Factors:
        train = self.train
        if train.times is None:
            raise DataError(
                "recent-popular needs timestamps, and the data has none: "
                "name their column with the reader option `time`, or use poprank"
            )
        return make_constant_ranker(
            train.user_count, compute_popularity(train, self.params.half_life)
        )

    @classmethod
    def memory(cls, params: RecentPopularParams, train: Pairs) -> float:
        return super().memory(params, train) + 64 * len(train)
