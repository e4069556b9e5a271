"""Accuracy versus time for each library's best methods, including the hyperparameter search."""

from itertools import accumulate
from typing import NamedTuple

from cofipoints.report.figures.style import (
    COLUMN_WIDTH,
    apply_report_style,
    create_subplots,
    get_line_style,
    render_figure,
    set_x_scale,
)
from cofipoints.report.table import ReportTable
from scripts.bench.fixtures import (
    build_task,
    format_number,
    load_split,
    save_result,
    split_randomly,
)
from scripts.bench.timed_runs import (
    COFIPOINTS,
    COMPARED_LIBRARIES,
    INTERPRETERS,
    MethodSpec,
    measure_method,
)

_CORE_COUNT = 2
_VALIDATION_USER_COUNT, _TEST_USER_COUNT = 1000, 3000
_TIMEOUT = 40  # seconds for one trial's fit
_MAX_DENSE_ITEMS = 10_000  # for EASE, whose fit takes minutes on a larger catalog

# Search spaces. Each parameter's values are ascending, and the search starts at the second.
_SPARSE_SPACES = [
    MethodSpec("implicit", "ALS", {}),
    MethodSpec(
        "implicit",
        "ALS",
        {
            "alpha": [3, 10, 30, 100, 300],
            "regularization": [10, 30, 100, 300],
            "factors": [32, 64, 128, 256],
        },
    ),
    MethodSpec("implicit", "BM25", {"K": [30, 100, 300, 1000], "B": [0.25, 0.5, 0.75, 1]}),
    *(
        MethodSpec(COFIPOINTS, method, {})
        for method in (
            "item-knn",
            "user-knn",
            "rp3beta",
            "ials",
            "gf-cf",
            "cofi-points-ui",
            "cofi-blend",
        )
    ),
]
_EASE_PENALTIES = [200, 500, 1200, 3000]
_DENSE_SPACES = [
    MethodSpec("Cornac", "EASE", {"lamb": _EASE_PENALTIES, "posB": [False]}),
    MethodSpec("LensKit", "EASE", {"regularization": _EASE_PENALTIES}),
    MethodSpec(COFIPOINTS, "ease", {"reg": _EASE_PENALTIES}),
    MethodSpec(COFIPOINTS, "ease", {}),
]
_CORNAC_BPR_SPACE = MethodSpec(  # replaces EASE on large catalogs
    "Cornac",
    "BPR",
    {
        "k": [64],
        "learning_rate": [0.05],
        "lambda_reg": [0.001, 0.003, 0.01, 0.03],
        "max_iter": [25, 50, 100, 200],
    },
)


class TunedResult(NamedTuple):
    """A method's test NDCG, with the time of its search, final fit and inference for all users."""

    spec: MethodSpec
    trial_count: int
    search_seconds: float
    fit_seconds: float
    inference_seconds: float
    ndcg: float

    @property
    def total_seconds(self):
        return self.search_seconds + self.fit_seconds + self.inference_seconds


def _run_coordinate_search(space, validation_task):
    """Increase, or else decrease, each parameter in turn while validation NDCG improves.

    Returns:
        The best `MethodSpec`, the number of trials, and their total fit and inference seconds.
    """
    initial_params = {key: values[min(1, len(values) - 1)] for key, values in space.params.items()}
    best_spec, trial_seconds = space._replace(params=initial_params), []
    if all(len(values) == 1 for values in space.params.values()):
        return best_spec, 0, 0

    def run_trial(spec):
        result = measure_method(
            spec, validation_task, _CORE_COUNT, _VALIDATION_USER_COUNT, _TIMEOUT
        )
        if not result:
            trial_seconds.append(_TIMEOUT)
            return 0
        trial_seconds.append(result.fit_seconds + result.seconds_per_user * _VALIDATION_USER_COUNT)
        return result.ndcg

    best_ndcg = run_trial(best_spec)
    for key, values in space.params.items():
        index = values.index(initial_params[key])
        for candidates in values[index + 1 :], values[:index]:
            for value in candidates:
                spec = best_spec._replace(params=best_spec.params | {key: value})
                if (ndcg := run_trial(spec)) <= best_ndcg:
                    break
                best_spec, best_ndcg = spec, ndcg
            if best_spec.params[key] != initial_params[key]:
                break
    return best_spec, len(trial_seconds), sum(trial_seconds)


def _tune_and_evaluate(space, validation_task, test_task):
    spec, trial_count, search_seconds = _run_coordinate_search(space, validation_task)
    result = measure_method(spec, test_task, _CORE_COUNT, _TEST_USER_COUNT)
    inference_seconds = result.seconds_per_user * test_task.train.user_count
    return TunedResult(
        spec, trial_count, search_seconds, result.fit_seconds, inference_seconds, result.ndcg
    )


def _format_row(result):
    library, method, params = result.spec
    params_text = " ".join(f"{key}={value}" for key, value in params.items()) or "defaults"
    search_cells = [str(result.trial_count), format_number(result.search_seconds)]
    return [
        f"{library} {method}",
        params_text,
        *(search_cells if result.trial_count else ["–", "–"]),
        *map(format_number, (result.fit_seconds, result.inference_seconds, result.total_seconds)),
        f"{result.ndcg:.4f}",
    ]


def _describe_speedup(results):
    """Describe the time to reach the compared libraries' best NDCG. `results` is sorted by time."""
    compared = [result for result in results if result.spec.library != COFIPOINTS]
    baseline = max(compared, key=lambda result: result.ndcg)
    text = f"The most accurate compared method is {baseline.spec.library}'s {baseline.spec.method}."
    for result in results:
        if result.spec.library == COFIPOINTS and round(result.ndcg, 4) >= round(baseline.ndcg, 4):
            speedup = baseline.total_seconds / result.total_seconds
            fit_speedup = (baseline.total_seconds - baseline.search_seconds) / result.total_seconds
            return (
                f"{text} The fastest method of cofipoints that reaches its NDCG@20 is "
                f"{result.spec.method}, with a speedup of {format_number(speedup)}, or "
                f"{format_number(fit_speedup)} if the compared method's search is excluded."
            )
    return f"{text} No method of cofipoints reaches its NDCG@20."


@apply_report_style
def _plot_frontiers(results_by_dataset):
    """Plot each library's best NDCG as a function of the time budget, for each dataset."""
    figure, subplots = create_subplots(
        list(results_by_dataset), len(results_by_dataset), width=2 * COLUMN_WIDTH
    )
    for axes, results in zip(subplots, results_by_dataset.values(), strict=True):
        for index, library in enumerate([COFIPOINTS, *COMPARED_LIBRARIES]):
            if library_results := [result for result in results if result.spec.library == library]:
                best_ndcgs = list(accumulate((result.ndcg for result in library_results), max))
                seconds = [result.total_seconds for result in library_results]
                axes.step(seconds, best_ndcgs, where="post", gid=library, **get_line_style(index))
        axes.set(xlabel="Search, fit and inference time (s)", ylabel="Best test NDCG@20")
        set_x_scale(axes)
    return render_figure(figure, "Accuracy versus time")


def benchmark_accuracy():
    """Yield a table for each dataset, sorted by total time, and then save the plot."""
    results_by_dataset = {}
    for name in "ml1m-m1", "gowalla":
        train, test = load_split(name)
        tasks = build_task(*split_randomly(train, 0.1)), build_task(train, test)
        is_small = len(train.items) <= _MAX_DENSE_ITEMS
        results = [
            _tune_and_evaluate(space, *tasks)
            for space in _SPARSE_SPACES + (_DENSE_SPACES if is_small else [_CORNAC_BPR_SPACE])
            if space.library in INTERPRETERS
        ]
        results.sort(key=lambda result: result.total_seconds)
        results_by_dataset[name] = results
        protocol = (
            f"Each search validates on 10% of the training pairs, for {_VALIDATION_USER_COUNT:,} "
            "users; its fit and inference times are included. All methods are tested on the same "
            f"{_TEST_USER_COUNT:,} users. Inference time is for all users, extrapolated from that "
            f"sample for slow methods. A trial's fit times out after {_TIMEOUT} s, and EASE is "
            f"excluded above {_MAX_DENSE_ITEMS:,} items."
        )
        yield ReportTable(
            f"Accuracy versus time in seconds: {name}, two cores",
            ["Method", "Parameters", "Trials", "Search", "Fit", "Inference", "Total", "NDCG@20"],
            [_format_row(result) for result in results],
            [_describe_speedup(results), protocol],
            text_column_count=2,
        )
    save_result("quality.png", _plot_frontiers(results_by_dataset).png)
