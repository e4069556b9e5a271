"""Helpers for the methods that fold in new users by fitting their factors."""

from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary

import numpy as np

from cofipoints.data.csr_utils import make_read_only
from cofipoints.data.pairs import Pairs
from cofipoints.ranking.factors import Factors

NO_WEIGHTS = make_read_only(np.zeros(0, np.float32))


def cache_per_model[Prepared](
    prepare: Callable[[Factors], Prepared],
) -> Callable[[Factors], Prepared]:
    """Memoize `prepare` by model. An entry is released when its model is garbage-collected."""
    results: WeakKeyDictionary[Factors, Prepared] = WeakKeyDictionary()

    @wraps(prepare)
    def get_cached(model: Factors) -> Prepared:
        if model not in results:
            results[model] = prepare(model)
        return results[model]

    return get_cached


def get_kernel_weights(pairs: Pairs) -> np.ndarray:
    """Return the pair weights in the format of the kernels: an empty array for none."""
    return NO_WEIGHTS if pairs.weights is None else pairs.weights
