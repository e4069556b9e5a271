"""Compares the metric means of two result directories within a tolerance."""

from pathlib import Path

import pandas as pd

from cofipoints.errors import ConfigError, DataError
from cofipoints.experiment.results.storage import strip_sweep_point
from cofipoints.utils.file_migration import get_committed_path

_SUMMARY_FILE = "summary.csv"
_KEY_COLUMNS = ["dataset", "method", "metric"]


def _load_means(directory: Path) -> pd.Series:
    """Return the means in `directory`, or else in its subdirectories, indexed by `_KEY_COLUMNS`."""
    has_summary = get_committed_path(directory / _SUMMARY_FILE).exists()
    nested_paths = [] if has_summary else sorted(directory.glob(f"*/{_SUMMARY_FILE}"))
    means = pd.concat(_read_summary(path) for path in nested_paths or [directory / _SUMMARY_FILE])
    if means.empty or means.index.has_duplicates:
        raise DataError(
            f"{directory} has no metric values, or has duplicate (dataset, method, metric) keys"
        )
    return means


def _read_summary(path: Path) -> pd.Series:
    try:
        summary = pd.read_csv(get_committed_path(path), dtype=str, keep_default_na=False)
        return pd.to_numeric(summary.set_index(_KEY_COLUMNS)["mean"])
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except ValueError, KeyError:
        raise DataError(
            f"{path} is not a summary of `cofi run`: it must have the columns "
            f"{', '.join(_KEY_COLUMNS)} and a numeric column mean"
        ) from None


def compare_results(
    directory: Path, against: Path, tolerance: float, methods: list[str] | None = None
) -> pd.DataFrame:
    """Compare each metric mean in `against` with the corresponding mean in `directory`.

    Args:
        directory: The result directory to check, or the parent of one for each dataset.
        against: The result directory with the expected means.
        tolerance: The maximum absolute difference.
        methods: The names of the rows to compare; by default, all.

    Returns:
        The columns dataset, method, metric, expected, actual and exceeds_tolerance. `actual` is NaN
        for a missing value, which exceeds any tolerance.

    Raises:
        DataError: If a summary is unreadable or invalid.
        ConfigError: If `against` lacks one of `methods`.
    """
    expected = _load_means(against)
    if methods:
        row_names = expected.index.get_level_values("method")
        variant_names = row_names.map(strip_sweep_point)
        if missing := set(methods) - {*row_names, *variant_names}:
            raise ConfigError(f"--methods: {against} has no method {min(missing)!r}")
        expected = expected[row_names.isin(methods) | variant_names.isin(methods)]
    actual = _load_means(directory).reindex(expected.index)
    is_close = (actual - expected).abs().round(9) <= tolerance
    return pd.DataFrame(
        {"expected": expected, "actual": actual, "exceeds_tolerance": ~is_close}
    ).reset_index()
