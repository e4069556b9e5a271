"""The pydantic schema of a config. Its field names are the config keys."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from cofipoints.evaluation.config import ONE_OR_MORE, MetricConfig
from cofipoints.evaluation.metrics import LOWER_IS_BETTER, MAX_K, TOP_K_METRICS, parse_cutoff
from cofipoints.experiment.config.search_space import MAX_GRID_SIZE
from cofipoints.splitting.config import Seed, SplitConfig
from cofipoints.utils.validation import Settings


class SearchConfig(Settings):
    """Schema of the config key `search`.

    Attributes:
        kind: The sampler.
        trials: The number of samples for each method. Grid search ignores it.
        metric: The validation metric to maximize; by default NDCG at the first cutoff.
        per_copy: Whether to select hyperparameters for each split, instead of by the mean score.
        patience: The number of evaluations without improvement after which training stops.
    """

    kind: Literal["grid", "random", "tpe"] = "grid"
    trials: int = Field(40, ge=1, le=MAX_GRID_SIZE)
    metric: str | None = None
    per_copy: bool = False
    patience: int | None = Field(None, ge=1, le=1000)

    @field_validator("metric")
    @classmethod
    def _validate_metric(cls, name: str | None) -> str | None:
        if name is None or name == "auc":
            return name
        match = re.fullmatch(r"([a-z1-]+)@[1-9]\d{0,3}", name)
        if not (match and match[1] in TOP_K_METRICS and parse_cutoff(name) <= MAX_K):
            raise ValueError(f"must be a metric with a cutoff, such as ndcg@20, not {name!r}")
        if match[1] in LOWER_IS_BETTER:
            raise ValueError(f"the search maximizes the metric, but a lower {match[1]} is better")
        return name


class Config(MetricConfig):
    """Schema of a config file. `data` and `methods` are parsed later, into an `Experiment`."""

    data: Any
    split: SplitConfig = SplitConfig()
    repeats: bool = False
    cold_users: Literal["popular", "skip"] = "popular"
    search: SearchConfig = SearchConfig()
    seed: Annotated[list[Seed], ONE_OR_MORE, Field(min_length=1, max_length=100)] = [0]
    study: dict[str, Annotated[list[Any], Field(min_length=1, max_length=100)]] = {}
    methods: dict[str, Any] = Field(min_length=1)
    overrides: dict[str, dict[str, Any]] = {}  # by dataset name

    @field_validator("seed", mode="wrap")
    @classmethod
    def _validate_seeds(cls, value: Any, handler: Any) -> list[int]:
        seeds = handler(value)
        raw_seeds = value if isinstance(value, list) else [value]
        if len(set(seeds)) < len(seeds) or any(isinstance(seed, bool) for seed in raw_seeds):
            raise ValueError(
                f"must be an integer or a list of distinct integers, not {value!r:.60}"
            )
        return seeds

    @property
    def selection_metric(self) -> str:
        """The validation metric that the search maximizes."""
        return self.search.metric or f"ndcg@{self.k[0]}"
