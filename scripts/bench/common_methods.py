"""The methods that a compared library also implements, configured for equal amounts of work."""

from typing import NamedTuple

import numpy as np

from cofipoints.report.table import ReportTable
from scripts.bench.fixtures import LARGE_DATASET, build_task, format_number, load_split
from scripts.bench.timed_runs import (
    COFIPOINTS,
    COMPARED_LIBRARIES,
    INTERPRETERS,
    MethodSpec,
    measure_method,
)

_FACTORS = 64
_SAMPLE_SIZE = 400  # evaluated users
_MAX_DENSE_ROWS = 10_000  # for Cornac's kNN, which stores all similarities
# cofipoints is more accurate at 100 neighbors, so 50 gives a comparison at more similar accuracy.
_SMALL_ITEM_KNN = MethodSpec(COFIPOINTS, "item-knn", {"neighbours": 50, "shrink": 0})


class Workload(NamedTuple):
    """The training lengths and limits for one dataset."""

    bpr_epochs: int
    logistic_epochs: int
    ials_epochs: int
    timeout: int  # seconds for a compared library's fit
    dense_item_count: int = 5000  # the catalog size for EASE and SLIM
    excluded_methods: tuple[str, ...] = ()  # of LensKit
    user_knn_sample_size: int = _SAMPLE_SIZE


def _compute_iterations(train, epochs):
    """Return the value of `iterations`, in SGD steps per user, that equals `epochs` epochs."""
    return round(epochs * len(train) / train.user_count)


def build_bpr_specs(train, factors, epochs):
    """Return each library's BPR with the same number of updates."""
    rate, reg = {"learning_rate": 0.05}, 0.005
    cofipoints = {"factors": factors, "iterations": _compute_iterations(train, epochs), "reg": reg}
    implicit = {"factors": factors, "iterations": epochs, "regularization": reg}
    lenskit = {"preset": "bpr", "embedding_size": factors, "epochs": epochs}
    return [
        MethodSpec(COFIPOINTS, "bpr", cofipoints | rate),
        MethodSpec("implicit", "BPR", implicit | rate),
        MethodSpec("Cornac", "BPR", {"k": factors, "max_iter": epochs, "lambda_reg": reg} | rate),
        MethodSpec("LensKit", "FlexMF", lenskit),
    ]


def _build_logistic_mf_specs(train, factors, epochs):
    """Return each library's logistic MF with four negative samples per positive."""
    iterations = _compute_iterations(train, 5 * epochs)
    cofipoints = {"factors": factors, "iterations": iterations, "rho": 0.8}
    lenskit = {"embedding_size": factors, "epochs": epochs, "negative_count": 4}
    return [
        MethodSpec(COFIPOINTS, "logistic-mf", cofipoints | {"learning_rate": 0.1, "reg": 0.005}),
        MethodSpec("implicit", "LMF", {"factors": factors, "iterations": epochs, "neg_prop": 4}),
        MethodSpec("LensKit", "FlexMF", lenskit),
    ]


def _build_ials_specs(factors, epochs, reg=40, confidence=6):
    """Return each library's iALS with the same loss."""
    common = {"factors": factors, "iterations": epochs}
    lenskit = {"embedding_size": factors, "epochs": epochs, "weight": confidence - 1}
    return [
        MethodSpec(COFIPOINTS, "ials", common | {"reg": reg, "confidence": confidence}),
        MethodSpec("implicit", "ALS", common | {"regularization": reg, "alpha": confidence}),
        MethodSpec("LensKit", "ImplicitMF", lenskit | {"regularization": reg}),
    ]


def _build_sparse_specs(train, workload):
    """Return the methods that run on the full catalog, by row label."""
    lenskit_knn = {"feedback": "implicit", "max_nbrs": 100}
    specs_by_label = {
        "Popularity": [
            MethodSpec(COFIPOINTS, "poprank", {}),
            MethodSpec("Cornac", "MostPop", {}),
            MethodSpec("LensKit", "Pop", {"score": "count"}),
        ],
        "BPR": build_bpr_specs(train, _FACTORS, workload.bpr_epochs),
        "LogisticMF": _build_logistic_mf_specs(train, _FACTORS, workload.logistic_epochs),
        "iALS": _build_ials_specs(_FACTORS, workload.ials_epochs),
        "Item-kNN": [
            MethodSpec(COFIPOINTS, "item-knn", {"neighbours": 100, "shrink": 0}),
            MethodSpec("implicit", "Cosine", {"K": 100}),
            MethodSpec("LensKit", "ItemKNN", lenskit_knn | {"save_nbrs": 100}),
        ],
        "User-kNN": [
            MethodSpec(COFIPOINTS, "user-knn", {"neighbours": 100, "power": 1}),
            MethodSpec("LensKit", "UserKNN", lenskit_knn),
        ],
    }
    if max(train.shape) <= _MAX_DENSE_ROWS:
        specs_by_label["Item-kNN"].append(MethodSpec("Cornac", "ItemKNN", {"k": 100}))
        specs_by_label["User-kNN"].append(MethodSpec("Cornac", "UserKNN", {"k": 100}))
    return {
        label: [spec for spec in specs if spec.method not in workload.excluded_methods]
        for label, specs in specs_by_label.items()
    }


_DENSE_SPECS = {
    "EASE": [
        MethodSpec(COFIPOINTS, "ease", {"reg": 200}),
        MethodSpec("Cornac", "EASE", {"lamb": 200, "posB": False}),
        MethodSpec("LensKit", "EASE", {"regularization": 200}),
        MethodSpec("SciPy", "inverse", {"reg": 200}),
    ],
    "SLIM": [
        MethodSpec(COFIPOINTS, "slim", {"reg": 200, "l1": 0.5}),
        MethodSpec("LensKit", "SLIM", {"l2_reg": 200, "l1_reg": 0.5}),
    ],
}


def _build_popular_items_task(train, test, item_count):
    """Return the evaluation task restricted to the `item_count` most popular items."""
    ids = train.items[np.argsort(-train.pairs.item_degrees, kind="stable")[:item_count]]
    return build_task(
        *(events.apply_mask(events.items.isin(ids)[events.pairs.items]) for events in (train, test))
    )


def measure_libraries(specs, task, core_count, timeout, sample_size=_SAMPLE_SIZE):
    """Return a `Measurement` by library. `timeout` applies only to the compared libraries."""
    return {
        spec.library: measure_method(
            spec,
            task,
            core_count,
            sample_size,
            timeout if spec.library in COMPARED_LIBRARIES else 0,
        )
        for spec in specs
        if spec.library in INTERPRETERS
    }


def _format_rows(label, results, timeout):
    """Return a method's rows of the fit table and of the inference table."""
    fit_row, inference_row = [label], [label]
    for library in [COFIPOINTS, *COMPARED_LIBRARIES]:
        if result := results.get(library):
            fit_row.append(f"{format_number(1e3 * result.fit_seconds)} ({result.ndcg:.3f})")
            inference_row.append(format_number(1e6 * result.seconds_per_user))
        else:
            fit_row.append("timeout" if library in results else "–")
            inference_row.append("–")
    reference = results[COFIPOINTS]
    if compared := [results[library] for library in COMPARED_LIBRARIES if results.get(library)]:
        fit_seconds = min(result.fit_seconds for result in compared)
        seconds_per_user = min(result.seconds_per_user for result in compared)
        fit_row.append(format_number(fit_seconds / reference.fit_seconds))
        inference_row.append(format_number(seconds_per_user / reference.seconds_per_user))
    else:
        min_speedup = format_number(timeout / reference.fit_seconds)
        fit_row.append(f"over {min_speedup}" if len(results) > 1 else "–")
        inference_row.append("–")
    return fit_row, inference_row


def _benchmark_dataset(name, workload):
    """Yield the fit table and the inference table, for one core and then for two."""
    train, test = load_split(name)
    full_task = build_task(train, test)
    dense_task = _build_popular_items_task(train, test, workload.dense_item_count)
    jobs = [(full_task, *item) for item in _build_sparse_specs(full_task.train, workload).items()]
    jobs += [(dense_task, *item) for item in _DENSE_SPECS.items()]
    header, timeout = ["Method", COFIPOINTS, *COMPARED_LIBRARIES, "Speedup"], workload.timeout
    sample_sizes = {"User-kNN": workload.user_knn_sample_size}
    sample_description = f"{_SAMPLE_SIZE} users"
    if workload.user_knn_sample_size != _SAMPLE_SIZE:
        sample_description += f" ({workload.user_knn_sample_size} for user-kNN)"
    for core_count, subtitle in (1, f"{name}, one core"), (2, f"{name}, two cores"):
        results = {
            label: measure_libraries(
                specs, task, core_count, timeout, sample_sizes.get(label, _SAMPLE_SIZE)
            )
            for task, label, specs in jobs
        }
        results["Item-kNN, 50 neighbors"] = results["Item-kNN"] | {
            COFIPOINTS: measure_method(_SMALL_ITEM_KNN, full_task, core_count, _SAMPLE_SIZE)
        }
        fit_rows, inference_rows = zip(
            *(_format_rows(*item, timeout) for item in results.items()), strict=True
        )
        ease_seconds, inverse_seconds = (
            results["EASE"][library].fit_seconds for library in (COFIPOINTS, "SciPy")
        )
        notes = [
            "The speedup is relative to the fastest compared library, regardless of its accuracy. "
            f"NDCG@20 is computed on the same {sample_description}. A compared library's fit times "
            f"out after {timeout} s. Cornac's kNN is excluded above {_MAX_DENSE_ROWS:,} users or "
            "items. User-kNN does most of its computation at inference. The last row compares "
            "cofipoints at 50 neighbors with the other libraries at 100.",
            f"EASE and SLIM use the {dense_task.train.item_count:,} most popular items. A float32 "
            f"Cholesky inverse of that size alone takes {format_number(1e3 * inverse_seconds)} ms; "
            f"the complete EASE fit of cofipoints takes {ease_seconds / inverse_seconds:.2f} "
            "times as long.",
        ]
        if workload.excluded_methods:
            notes.append(
                "Excluded because they are several times slower than another compared library on "
                f"smaller data: LensKit's {', '.join(workload.excluded_methods)}."
            )
        yield ReportTable(
            f"Fit time in milliseconds (and NDCG@20): {subtitle}", header, list(fit_rows), notes
        )
        yield ReportTable(
            f"Top-20 inference time in microseconds per user: {subtitle}",
            header,
            list(inference_rows),
            ["Measured on the evaluated users, plus additional users for about one second."],
        )


def benchmark_real_data():
    """Yield the tables for ML100K and Gowalla."""
    workload = Workload(30, 10, 10, timeout=20)
    yield from _benchmark_dataset("ml100k", workload)
    yield from _benchmark_dataset("gowalla", workload._replace(excluded_methods=("FlexMF",)))


def benchmark_large_data():
    """Yield the tables for 25 million synthetic pairs."""
    workload = Workload(
        bpr_epochs=1,
        logistic_epochs=1,
        ials_epochs=2,
        timeout=85,
        dense_item_count=1000,
        excluded_methods=("FlexMF", "ImplicitMF", "Pop"),
        user_knn_sample_size=25,
    )
    yield from _benchmark_dataset(LARGE_DATASET, workload)
