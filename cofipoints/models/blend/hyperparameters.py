"""The blend's hyperparameters, and the rules that derive their defaults from the data's shape."""

from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import FactorCount, Fraction, LearningRate
from cofipoints.models.linear.ials import IALSParams
from cofipoints.models.sgd.cofi_points_ui import CofiPointsUIParams
from cofipoints.utils.validation import Settings

_MAX_CANDIDATES = 320
_STEP_BUDGET = 3e8  # SGD steps of CoFi-points(ui), within the bounds on its iterations


class BlendParams(CofiPointsUIParams):
    """The parameters of the blend's CoFi-points(ui). The other components have none."""

    factors: FactorCount = Field(126, description="d; with the biases, 126 fills 128 lanes")
    learning_rate: LearningRate | None = Field(  # type: ignore[assignment]
        None, description="γ; by default from the catalog size"
    )
    rho: Fraction = Field(0.85, description="ρ, the fraction of steps on unobserved items")


class ResolvedBlendConfig(Settings):
    """The resolved hyperparameters. The field names are keys of the model file.

    Attributes:
        cofi: The parameters of CoFi-points(ui).
        als: The parameters of iALS.
        candidates: The number of candidates for each user.
        signals: The keys of the reranker's input features, in order.
    """

    cofi: CofiPointsUIParams
    als: IALSParams
    candidates: int = Field(ge=1, le=_MAX_CANDIDATES)
    signals: list[str] = []


def round_to_two_digits(value: float) -> float:
    """Round to two significant digits."""
    return float(f"{value:.2g}")


def resolve_config(params: BlendParams, train: Pairs) -> ResolvedBlendConfig:
    """Return the hyperparameters for `train`, without feature keys."""
    return ResolvedBlendConfig(
        cofi=_resolve_cofi_params(params, train),
        als=resolve_als_params(train),
        candidates=min(128 + round(train.item_count**0.5), _MAX_CANDIDATES),
    )


def _resolve_cofi_params(params: BlendParams, train: Pairs) -> CofiPointsUIParams:
    # In a larger catalog an item is sampled less often, so it needs a higher learning rate and
    # less regularization.
    scale = 1 / (1 + train.item_count / 3000)
    iterations = min(8000 - 5000 * scale, _STEP_BUDGET / train.user_count)
    defaults = {
        "reg": round_to_two_digits(0.0185 * scale / (1 + len(train) / train.user_count / 250)),
        "learning_rate": round_to_two_digits(0.5 - 0.45 * scale**0.5),
        "iterations": max(2000, int(round(iterations, -2))),
    }
    return CofiPointsUIParams(**defaults | params.model_dump(exclude_none=True))


def resolve_als_params(train: Pairs) -> IALSParams:
    """Return the parameters of iALS. The confidence rises as the matrix gets sparser."""
    density = len(train) / (train.user_count * train.item_count)
    reg = round_to_two_digits(110 * (len(train) / (len(train) + 40_000)) ** 0.5)
    confidence = round_to_two_digits(1 + density**-0.5)
    return IALSParams(factors=128, reg=reg, confidence=confidence, iterations=8)
