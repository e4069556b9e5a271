"""The built-in datasets that are published splits."""

import pandas as pd
import pytest
from conftest import ROOT, run_cli

from cofipoints.datasets.registry import get_named_datasets, load_dataset_files
from cofipoints.experiment.results.storage import Results
from cofipoints.progress import SILENT


@pytest.mark.parametrize(
    ("name", "expected_sizes"),
    [
        ("gowalla", (29_858, 40_981, 810_128, 217_242)),
        ("amazon-cds", (43_169, 35_648, 604_475, 172_951)),
    ],
)
def test_load_dataset_files_returns_published_sizes(name, expected_sizes, real_data):
    train, test = load_dataset_files(name, real_data, False, SILENT)
    assert (*train.pairs.shape, len(train), len(test)) == expected_sizes


def test_run_trains_on_whole_training_file_and_prints_published_results(real_data, tmp_path):
    result = run_cli("run", "ml1m-m1", "--methods", "poprank", "--data-dir", real_data)
    run = Results.from_directory(tmp_path / "results/ml1m-m1").run
    assert (run.sizes.train, run.sizes.valid, run.sizes.test) == (796_244, 0, 99_455)
    assert run.published_split and "SimpleX" in result.stdout


def test_published_results_have_published_split_and_source():
    published_results = pd.read_csv(ROOT / "data/published.csv")
    assert all(get_named_datasets()[name].divided for name in published_results["dataset"])
    assert published_results["source"].notna().all()
