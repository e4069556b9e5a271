"""A trained LightGCN model, as NumPy arrays."""

from dataclasses import dataclass

import numpy as np

from cofipoints.ranking.factors import Factors


@dataclass(eq=False)
class LightGCNRanker(Factors, kind="graph-factors", keys=(*Factors.storage_keys, "messages")):
    """Propagated user and item factors, with the item messages that fold-in needs.

    Attributes:
        item_messages: Shape (items, factors). Each item's contribution to a user of degree 1.
    """

    item_messages: np.ndarray

    def fits(self, users: int, items: int) -> bool:
        return super().fits(users, items) and self.item_messages.shape == self.items.shape
