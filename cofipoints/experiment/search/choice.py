"""The stored result of a hyperparameter search."""

from typing import Any

from cofipoints.utils.validation import Settings


class SearchResult(Settings):
    """The search result of one row. The field names are keys of chosen.json and run.json.

    Attributes:
        key: A digest of the validation data, the search space and the search config.
        code: The implementation version of the method.
        settings: The selected hyperparameters for each split.
        metric: The name of the validation metric.
        score: The validation score of the selected hyperparameters, averaged over the splits.
        curve: Their learning curve, as (iteration count, validation score).
        edges: The hyperparameters whose selected value is at a boundary of the search space.
        trials: The number of evaluated candidates, times the number of splits.
        failed: The number of failed trials.
        method: The name in the method registry.
    """

    key: str
    code: str
    settings: list[dict[str, Any]]
    metric: str
    score: float
    curve: list[tuple[int, float]]
    edges: list[str]
    trials: int
    failed: int
    method: str
