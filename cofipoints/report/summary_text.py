"""Generates the paragraphs on the main results and the experimental setup."""

import math
from collections import defaultdict
from typing import NamedTuple

from cofipoints.evaluation.significance import SIGNIFICANCE_LEVEL
from cofipoints.experiment.results.storage import Results, RunRecord
from cofipoints.report.comparison import (
    BaselineComparison,
    compute_mean,
    count_repetitions,
    find_best_row,
    get_main_metric,
)
from cofipoints.report.formatting import (
    build_row_labels,
    build_variant_labels,
    format_metric_name,
    format_metric_value,
    format_p_value,
)
from cofipoints.report.grouping import ResultsByName, exclude_studies, group_studies, index_by_title


class ReportSummary(NamedTuple):
    """The paragraphs that precede the tables of a report."""

    main_results: list[str]
    setup: list[str]


def build_summary(results_by_name: ResultsByName) -> ReportSummary:
    """Describe the results and their setup. A paragraph that several runs share appears once."""
    main_results = [
        _describe_result(title, results)
        for title, results in index_by_title(exclude_studies(results_by_name)).items()
    ]
    for parameter, group in group_studies(results_by_name).items():
        sentences = [_describe_result(*item) for item in index_by_title(group).items()]
        main_results.append(" ".join([f"Effect of {parameter}.", *sentences]))
    runs = [results.run for results in results_by_name.values()]
    setup = [
        *map(_describe_dataset, runs),
        *_describe_protocols(results_by_name),
        *(note for run in runs for note in _format_method_notes(run)),
    ]
    return ReportSummary(main_results, list(dict.fromkeys(setup)))


def describe_repetitions(run: RunRecord) -> str:
    """Return what the means are computed over, such as "3 splits" or "3 seeds"."""
    if run.spread in ("copies", "seeds"):
        return f"{count_repetitions(run)} {format_repetition_unit(run)}"
    return f"{count_repetitions(run)} runs ({format_repetition_unit(run)})"


def format_repetition_unit(run: RunRecord) -> str:
    """Return "splits", "seeds" or "splits and seeds"."""
    return run.spread.replace("copies", "splits")


def _describe_result(title: str, results: Results) -> str:
    """Describe the best row, or the custom method, relative to the best baseline."""
    run, metric = results.run, get_main_metric(results.run)
    comparison = BaselineComparison.from_results(results)
    name = comparison.target if comparison else find_best_row(run, run.rows, metric)
    value = format_metric_value(compute_mean(run.rows[name].figures[metric]))
    text = f"On {title}, {build_row_labels(run)[name]} achieves "
    if len(run.rows) == 1 or (comparison and comparison.is_custom):
        text += f"{format_metric_name(metric)} = {value}"
    else:
        text += f"the best {format_metric_name(metric)} ({value})"
    if not comparison:
        return f"{text}."
    improvement = _describe_improvement(comparison, metric)
    return f"{text}, {improvement}.{_describe_significance(comparison, metric)}"


def _describe_improvement(comparison: BaselineComparison, metric: str) -> str:
    run, baseline = comparison.results.run, comparison.find_best_baseline(metric)
    improvement = comparison.compute_improvement(metric)
    role = "the best baseline" if comparison.is_custom else "the second-best method"
    value = format_metric_value(compute_mean(run.rows[baseline].figures[metric]))
    if math.isnan(improvement):
        relation = "compared with"
    elif improvement == 0:
        relation = "equal to"
    else:
        relation = f"{abs(improvement):.1%} {'better' if improvement > 0 else 'worse'} than"
    return f"{relation} {role}, {build_row_labels(run)[baseline]} ({value})"


def _describe_significance(comparison: BaselineComparison, metric: str) -> str:
    if not (test := comparison.run_paired_test(metric)):
        return ""
    user_count = len(comparison.results.per_user[comparison.target])
    conclusion = "significant" if test.p < SIGNIFICANCE_LEVEL else "not significant"
    p_value = f"p = {format_p_value(test.p)}".replace("= <", "< ")
    return f" The difference is {conclusion} (paired t-test over {user_count:,} users, {p_value})."


def _describe_dataset(run: RunRecord) -> str:
    sentences = []
    if sizes := run.sizes:
        validation = f", and the validation set {sizes.valid:,}" if sizes.valid else ""
        sentences.append(
            f"On {run.label}, the final models are trained on {sizes.train:,} pairs of "
            f"{sizes.users:,} users and {sizes.items:,} items. "
            f"The test set has {sizes.test:,} pairs{validation}."
        )
    split = "split 1" if len(run.fingerprints) > 1 else "the test set"
    dataset = "" if sizes else f" of {run.label}"
    sentences.append(f"In {split}{dataset}, {run.cold}.")
    if run.synthetic:
        sentences.append("The data are synthetic, so the results do not generalize to real users.")
    return " ".join(sentences)


def _describe_protocols(results_by_name: ResultsByName) -> list[str]:
    """Return the protocol sentences in paragraphs, grouped by the runs that they apply to."""
    titles_by_sentence = defaultdict(list)
    for title, results in index_by_title(results_by_name).items():
        for sentence in _describe_protocol(results.run):
            titles_by_sentence[sentence].append(title)
    paragraphs = defaultdict(list)
    for sentence, titles in titles_by_sentence.items():
        scope = "" if len(titles) == len(results_by_name) else f"For {', '.join(titles)}: "
        paragraphs[scope].append(sentence)
    return [scope + " ".join(sentences) for scope, sentences in paragraphs.items()]


def _describe_protocol(run: RunRecord) -> list[str]:
    sentences = list(run.description or _describe_format_1_protocol(run))
    if count_repetitions(run) > 1:
        sentences.append(
            f"Results are means over {describe_repetitions(run)}, "
            "and ± denotes the standard deviation."
        )
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    return [*sentences, f"The experiments used {versions}."]


def _describe_format_1_protocol(run: RunRecord) -> list[str]:
    """Derive the protocol from the config, since format 1 of run.json has no `description`."""
    split, search, data = run.config["split"], run.config["search"], run.config["data"]
    if isinstance(data, dict) and "splits" in data:
        sentences = ["The training, validation and test sets are predefined."]
    else:
        test = split["test"]
        size = "one pair per user" if isinstance(test, str) else f"{test * 100:g}% of the pairs"
        selection = "the most recent" if split["by"] == "time" else "sampled at random"
        sentences = [
            f"The test set has {size}, {selection}; "
            "the validation set has one of the remaining pairs per user."
        ]
    sentences.append("All training items outside a user's history are ranked.")
    if search_result := next((row.choice for row in run.rows.values() if row.choice), None):
        sentences.append(
            f"Hyperparameters were selected by {search['kind']} search "
            f"on validation {format_metric_name(search_result.metric)}."
        )
    if split["refit"]:
        sentences.append("The final models were refitted on the training and validation sets.")
    return sentences


def _format_method_notes(run: RunRecord) -> list[str]:
    """Return one sentence for each distinct training note, with the methods that report it."""
    labels_by_note: dict[str, dict[str, None]] = defaultdict(dict)
    for name, label in build_variant_labels(run).items():
        for note in run.rows[name].notes:
            labels_by_note[note.removesuffix(".")][label] = None
    return [
        f"{', '.join(labels)} on {run.label}: {note}." for note, labels in labels_by_note.items()
    ]
