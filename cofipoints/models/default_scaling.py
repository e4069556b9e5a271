"""Scaling of default hyperparameters from large training sets to smaller ones."""

from cofipoints.data.pairs import Pairs

REFERENCE_PAIR_COUNT = 500_000


def scale_default(reference_value: float, exponent: float, train: Pairs) -> float:
    """Return `reference_value * (len(train) / REFERENCE_PAIR_COUNT) ** exponent`, to 3 digits.

    The ratio is clipped to [0.01, 1], so large training sets get `reference_value`, and the power
    law is not extrapolated far below the sizes to which the exponents were fitted.
    """
    size_ratio = min(max(len(train) / REFERENCE_PAIR_COUNT, 0.01), 1)
    return float(f"{reference_value * size_ratio**exponent:.3g}")
