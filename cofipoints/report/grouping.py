"""Groups the results of several directories for display."""

from collections import defaultdict

from cofipoints.experiment.results.storage import Results
from cofipoints.report.formatting import get_parameter_name

type ResultsByName = dict[str, Results]


def exclude_studies(results_by_name: ResultsByName) -> ResultsByName:
    """Return the results that are not parameter sweeps."""
    return {name: results for name, results in results_by_name.items() if not results.run.study}


def group_studies(results_by_name: ResultsByName) -> dict[str, ResultsByName]:
    """Return the studies, grouped by the swept parameter."""
    groups: dict[str, ResultsByName] = defaultdict(dict)
    for name, results in results_by_name.items():
        if key := results.run.study:
            groups[get_parameter_name(key)][name] = results
    return groups


def group_by_metrics(results_by_name: ResultsByName) -> list[ResultsByName]:
    """Return groups of results that have the same metrics, and so can share a table."""
    groups: dict[tuple[str, ...], ResultsByName] = defaultdict(dict)
    for name, results in results_by_name.items():
        groups[tuple(results.run.metrics)][name] = results
    return list(groups.values())


def index_by_title(results_by_name: ResultsByName) -> ResultsByName:
    """Return the results by dataset label, or by name if the labels are not unique."""
    results_by_label = {results.run.label: results for results in results_by_name.values()}
    if len(results_by_label) == len(results_by_name):
        return results_by_label
    return {
        f"{name} (synthetic)" if results.run.synthetic else name: results
        for name, results in results_by_name.items()
    }
