"""The hyperparameter search space of one result row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from pydantic import model_validator

from cofipoints.errors import ConfigError
from cofipoints.models.base import Method
from cofipoints.utils.validation import Settings

MAX_GRID_SIZE = 100_000
_BOUNDARY_FRACTION = 0.05  # of a range, at each end

type Hyperparameters = dict[str, object]  # omitted parameters have their default values
type Domain = list[object] | Range  # a fixed value is a list of length 1


class Range(Settings):
    """A closed interval to sample from, on a linear or logarithmic scale."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(
                f"low ({self.low:g}) must be less than high ({self.high:g}), "
                "and positive if log is true"
            )
        return self

    def is_near_boundary(self, value: float) -> bool:
        """Return whether `value` is within `_BOUNDARY_FRACTION` of the interval from a bound."""
        scale = math.log if self.log else float
        fraction = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return not _BOUNDARY_FRACTION < fraction < 1 - _BOUNDARY_FRACTION


def parse_domains(
    method: type[Method], params: Mapping[str, Any], key_path: str
) -> dict[str, Domain]:
    """Return the validated domain of each key of `params`. Error messages start with `key_path`."""
    domains: dict[str, Domain] = {}
    for key, value in params.items():
        values = list(value) if isinstance(value, list | tuple) else [value]
        if isinstance(value, dict):
            domains[key] = bounds = Range.from_values(value, f"{key_path}.{key}")
            if key == method.schedule:
                raise ConfigError(
                    f"{key_path}.{key}: must be a list, not a range, "
                    "because its values are checkpoints of one training run"
                )
            values = [bounds.low, bounds.high]
        if not values:
            raise ConfigError(f"{key_path}.{key}: the list is empty")
        validated = [
            getattr(method.Params.from_values({key: raw}, key_path), key) for raw in values
        ]
        domains.setdefault(key, list(dict.fromkeys(validated)))
    return domains


@dataclass(frozen=True)
class SearchSpace:
    """The search space of one result row: a `methods` entry at one sweep point.

    Attributes:
        entry: The key under the config's `methods`.
        label: The display name in tables.
        method_name: The name in the method registry.
        method: The method class.
        sweep_point: The swept values by `study` key; empty if no key applies to the entry.
        domains: The candidate values of each hyperparameter that the config sets.
        patience: The early-stopping patience in evaluations; None disables early stopping.
    """

    entry: str
    label: str
    method_name: str
    method: type[Method]
    sweep_point: Hyperparameters
    domains: dict[str, Domain]
    patience: int | None = None

    @property
    def name(self) -> str:
        """The row name in result files, such as bpr or bpr[factors=10]."""
        point = ",".join(
            f"{key.rpartition('.')[2]}={value}" for key, value in self.sweep_point.items()
        )
        return f"{self.entry}[{point.lower()}]" if point else self.entry

    @property
    def searched_keys(self) -> list[str]:
        """The hyperparameters with more than one candidate value."""
        return [
            key
            for key, domain in self.domains.items()
            if isinstance(domain, Range) or len(domain) > 1
        ]

    @property
    def needs_validation(self) -> bool:
        """Whether a search or early stopping requires a validation set."""
        return bool(self.searched_keys or self.patience)

    @property
    def checkpoints(self) -> list[int]:
        """The configured iteration counts (values of `method.schedule`), in ascending order."""
        domain = self.domains.get(self.method.schedule or "", [])
        assert isinstance(domain, list)
        return sorted(value for value in domain if isinstance(value, int))

    @property
    def size(self) -> float:
        """The number of grid points; infinite if any domain is a range."""
        return math.prod(
            math.inf if isinstance(domain, Range) else len(domain)
            for domain in self.domains.values()
        )

    def build_grid(self) -> list[Hyperparameters]:
        """Return the Cartesian product of the domains that are lists."""
        axes = {key: domain for key, domain in self.domains.items() if isinstance(domain, list)}
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    def find_boundary_keys(self, params: Hyperparameters) -> list[str]:
        """Return the searched numeric keys whose value in `params` is at a domain boundary."""
        return [
            key for key in self.searched_keys if _is_at_boundary(params[key], self.domains[key])
        ]

    def serialize_domains(self) -> dict[str, object]:
        """Return the domains in config syntax."""
        return {
            key: domain.model_dump() if isinstance(domain, Range) else domain
            for key, domain in self.domains.items()
        }


def _is_at_boundary(value: object, domain: Domain) -> bool:
    if isinstance(domain, Range):
        return isinstance(value, int | float) and domain.is_near_boundary(value)
    numbers = [element for element in domain if type(element) is int or type(element) is float]
    return len(numbers) == len(domain) and value in (min(numbers), max(numbers))
