"""The `Ranker` interface: a trained model as arrays that score and rank items."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.errors import CofiError, ConfigError, DivergedError
from cofipoints.kernels.topk import TopKResult, allocate_top_k, select_top_k_of_scores
from cofipoints.ranking.query import Query
from cofipoints.utils.parallel import limit_blas_threads

_SCORES_PER_BLOCK = 1 << 21
_MAX_MAGNITUDE = 1e15  # with larger parameters, a float32 score could overflow


def require_finite(*arrays: np.ndarray) -> None:
    """Raise `DivergedError` if any value is NaN or its magnitude reaches `_MAX_MAGNITUDE`."""
    for array in arrays:
        if not -_MAX_MAGNITUDE < array.min(initial=0) <= array.max(initial=0) < _MAX_MAGNITUDE:
            raise DivergedError("training diverged to NaN or infinity; lower learning_rate or reg")


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to unit L2 norm. A zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-15)


def compute_cosines(rows: np.ndarray, row: int) -> np.ndarray:
    """Return the cosine similarity between `rows[row]` and every row."""
    normalized = normalize_rows(rows)
    return normalized @ normalized[row]


class Vectors(NamedTuple):
    """Embeddings whose inner products are the scores, or approximate them unless `is_exact`."""

    users: np.ndarray
    items: np.ndarray
    is_exact: bool


class Ranker(ABC):
    """Ranks the catalog for the rows of a query. Its methods must be thread-safe.

    A dataclass of arrays that declares a `kind` can be saved: `class X(Ranker, kind="x")`. Its
    arrays are stored under the field names, or under `keys`, a further class argument with one
    storage key for each field, in order. With `keys`, a field can be renamed.
    """

    kind: ClassVar[str | None] = None
    kinds: ClassVar[dict[str, type[Ranker]]] = {}
    storage_keys: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, kind: str | None = None, keys: tuple[str, ...] = ()) -> None:
        cls.kind, cls.storage_keys = kind, keys
        if kind:
            Ranker.kinds[kind] = cls

    @abstractmethod
    def scores(self, query: Query) -> np.ndarray:
        """Return a newly allocated score matrix of shape (len(query), items)."""

    def score_blocks(self, query: Query) -> Iterator[tuple[np.ndarray, Query, np.ndarray]]:
        """Yield the row indices, the sub-query and the validated scores of each block of rows."""
        for rows, block in query.iterate_blocks(max(1, _SCORES_PER_BLOCK // query.item_count)):
            with limit_blas_threads(1):  # rounding depends on the BLAS thread count
                scores = np.require(self.scores(block), np.float32, ["C", "W"])
            if scores.shape != block.history.shape:
                raise CofiError(
                    f"scores() returned the shape {scores.shape}, expected {block.history.shape}"
                )
            if np.isnan(scores.max()):
                raise DivergedError("a score is NaN")
            yield rows, block, scores

    def rank_top_k(self, query: Query, k: int) -> TopKResult:
        """Return each row's top k eligible items, by descending score and then ascending index."""
        top_k = allocate_top_k(len(query), k)
        for rows, block, scores in self.score_blocks(query):
            block_top_k = TopKResult(*(array[rows[0] : rows[-1] + 1] for array in top_k))
            select_top_k_of_scores(scores, block.exclude.user_items, block_top_k, query.allowed)
        return top_k

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        """Return, for each of `items`, the history item that contributes most to it, or -1.

        Args:
            query: The query for which `items` were recommended.
            items: The recommended items, of shape (len(query), k), padded with -1.
        """
        raise ConfigError(
            "this method has no reasons, because it does not attribute scores to history "
            "items; omit `explain`"
        )

    def similarities(self, item: int) -> np.ndarray:
        """Return the similarity of every item to `item`, of shape (items,)."""
        raise ConfigError("this method does not compute similar items; fit a factor method")

    def make_item_ranker(self) -> Ranker:
        """Return a ranker whose users are the items, and whose scores are their similarities."""
        return _ItemSimilarityRanker(self)

    def vectors(self, train: Pairs) -> Vectors:
        """Return the embeddings of the users and items of `train`."""
        raise ConfigError("this method has no vectors; fit a factor method")

    def fits(self, users: int, items: int) -> bool:
        """Return whether all shapes and indices are valid for these user and item counts.

        Kernels do not check bounds, so they rely on this validation.
        """
        return True

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the state that `from_arrays` needs, as arrays of finite numbers by key."""
        return {key: getattr(self, name) for key, name in self._map_keys_to_fields().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuild a saved ranker. The caller validates it with `fits`."""
        field_names = cls._map_keys_to_fields()
        return cls(**{field_names[key]: array for key, array in arrays.items()})

    @classmethod
    def _map_keys_to_fields(cls) -> dict[str, str]:
        field_names = [field.name for field in fields(cls)]  # type: ignore[arg-type]
        return dict(zip(cls.storage_keys or field_names, field_names, strict=True))


@dataclass(eq=False)
class Scores(Ranker):
    """A ranker that wraps an arbitrary scoring function. It cannot be saved.

    Attributes:
        function: Maps an array of training user indices to scores of shape (users, items).
    """

    function: Callable[[np.ndarray], np.ndarray]

    def scores(self, query: Query) -> np.ndarray:
        return np.array(self.function(query.users.copy()), np.float32)


@dataclass(eq=False)
class _ItemSimilarityRanker(Ranker):
    ranker: Ranker

    def scores(self, query: Query) -> np.ndarray:
        return np.stack([self.ranker.similarities(item) for item in query.users], dtype=np.float32)
