"""Personal frequency: ranks by the user's event count, and breaks ties by popularity."""

from dataclasses import dataclass

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import Method
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.validation import Settings


@dataclass(eq=False)
class PersonalFrequencyRanker(Ranker, kind="own-counts", keys=("popularity",)):
    """A ranker with score(u, i) = the number of the user's events with i, plus popularity[i].

    Attributes:
        popularity: A value in [0, 1) for each item, so that it only breaks ties.
    """

    popularity: np.ndarray

    def scores(self, query: Query) -> np.ndarray:
        history, scores = query.history, np.tile(self.popularity, (len(query), 1))
        scores[history.users, history.items] += history.counts
        return scores

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        """Return each of `items` that is in the user's history as its own explanation, else -1."""
        return np.where(query.history.contains_items(items), items, -1)

    def fits(self, users: int, items: int) -> bool:
        return self.popularity.dtype == np.float32 and self.popularity.shape == (items,)


class PersonalFrequency(Method[Settings]):
    label = "Own frequent"
    serves_new_users = True

    def ranker(self) -> PersonalFrequencyRanker:
        # Evenly spaced levels remain distinct in float32 after a count is added.
        distinct_degrees, levels = np.unique(self.train.item_degrees, return_inverse=True)
        return PersonalFrequencyRanker((levels / len(distinct_degrees)).astype(np.float32))

    def get_notes(self) -> list[str]:
        if self.prediction_setting.repeats:
            return []
        return ["with repeats=False, history items are excluded, so own-frequent equals poprank"]

    @classmethod
    def memory(cls, params: Settings, train: Pairs) -> float:
        return 160 * sum(train.shape) + 1.3e7  # mostly blocks of scores
