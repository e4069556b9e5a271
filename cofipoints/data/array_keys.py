"""Dotted prefixes on the keys of stored arrays."""

from collections.abc import Mapping

import numpy as np


def add_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays with `prefix` and a dot before each key."""
    return {f"{prefix}.{key}": array for key, array in arrays.items()}


def select_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays whose keys start with `prefix` and a dot, without that prefix."""
    return {
        key.removeprefix(f"{prefix}."): arrays[key]
        for key in arrays
        if key.startswith(f"{prefix}.")
    }
