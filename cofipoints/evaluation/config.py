"""The schema of the config keys `k` and `metrics`."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from cofipoints.evaluation.metrics import MAX_K, METRICS, PAPER_METRICS
from cofipoints.utils.validation import Settings, format_unknown_name

ONE_OR_MORE = BeforeValidator(
    lambda value: list(value) if isinstance(value, list | tuple) else [value]
)
Cutoffs = Annotated[list[Annotated[int, Field(ge=1, le=MAX_K)]], ONE_OR_MORE, Field(min_length=1)]
NameList = Annotated[list[str], ONE_OR_MORE, Field(min_length=1)]


class MetricConfig(Settings):
    """Each metric is computed at each cutoff `k`. Either key takes one value or a list."""

    k: Cutoffs = [5]
    metrics: NameList = list(PAPER_METRICS)

    @field_validator("metrics")
    @classmethod
    def _validate_metrics(cls, names: list[str]) -> list[str]:
        for name in names:
            if name.lower() not in METRICS:
                raise ValueError(format_unknown_name("metric", name, METRICS))
        return [name.lower() for name in names]

    @property
    def metric_names(self) -> list[str]:
        """The full names, such as ndcg@5. AUC has no cutoff, and comes last."""
        names = [name if name == "auc" else f"{name}@{k}" for k in self.k for name in self.metrics]
        return sorted(dict.fromkeys(names), key=lambda name: name == "auc")
