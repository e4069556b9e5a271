"""A blend component that is defined in one file, and registered by one line."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import cofipoints
from cofipoints.models.blend.component import BlendComponent
from cofipoints.models.blend.components import COMPONENT_CLASSES

ITEM_COUNT = 1500


@dataclass(eq=False)
class SuccessorComponent(BlendComponent):
    """Proposes the item whose index follows that of the user's latest item."""

    feature_keys = ("is_successor",)

    successors: np.ndarray

    @classmethod
    def fit(cls, context, report_progress):
        return cls(np.roll(np.arange(context.train.item_count, dtype=np.int32), -1))

    def generate_candidates(self, batch):
        return self.successors[batch.history.items[batch.recency_ranks == 0], None]

    def compute_features(self, batch, candidates):
        return {"is_successor": candidates == self.generate_candidates(batch)}

    def to_arrays(self):
        return {"successors": self.successors}

    @classmethod
    def from_arrays(cls, arrays):
        return cls(arrays["successors"]) if "successors" in arrays else None

    def validate_shapes(self, shape, config):
        return self.successors.shape == (shape[1],)


@pytest.fixture
def registered_component():
    COMPONENT_CLASSES.append(SuccessorComponent)
    yield
    COMPONENT_CLASSES.remove(SuccessorComponent)


def test_component_contributes_candidates_and_features_to_saved_model(registered_component):
    """Each user takes two consecutive items that no other user takes together."""
    starts = np.arange(0, ITEM_COUNT, 3)
    rows = [(user, start + step, step) for user, start in enumerate(starts) for step in range(2)]
    rows += [(len(starts) + item, item, 0) for item in range(ITEM_COUNT)]  # the whole catalog
    events = pd.DataFrame(rows, columns=["user", "item", "order_number"])
    cofipoints.fit(events, horizon="next", factors=14, iterations=100).save("m.npz")
    recommended = cofipoints.load("m.npz").recommend(range(len(starts)), k=1)["item"]
    assert np.mean(recommended == starts + 2) > 0.95
