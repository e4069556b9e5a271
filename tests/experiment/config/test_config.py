"""Config parsing and validation."""

import json
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, run_cli, run_cli_expecting_error, write_config
from hypothesis import given, settings
from hypothesis import strategies as st

from cofipoints import CofiError
from cofipoints.experiment.config.loading import load_experiments
from cofipoints.experiment.config.schema import Config
from cofipoints.models.registry import find_method

CONFIG_PREFIX = "data: demo\nmethods:\n"
EXPONENTIAL_ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
OVERSIZED_GRID = f"  bpr: {{alpha_u: &x {list(range(20))}, alpha_v: *x, beta_u: *x, beta_v: *x}}"


def load_single_experiment(config):
    return load_experiments(config)[""]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "a config must be a mapping"),
        ("data: demo", "methods: this key is required"),
        ("data: demo\nmethod: {}", "unknown key 'method'; did you mean 'methods'?"),
        ("data: ml100\nmethods: {bpr: }", "did you mean 'ml100k'?"),
        ("data: {path: no.csv}\nmethods: {bpr: }", "cannot read no.csv: No such file"),
        (
            "data: {path: a, min_ratng: 4}\nmethods: {bpr: }",
            "data: unknown key 'min_ratng'; did you mean 'min_rating'?",
        ),
        (CONFIG_PREFIX + "  brp: {}", "unknown method 'brp'; did you mean 'bpr'?"),
        (
            CONFIG_PREFIX + "  bpr: {factor: 3}",
            "methods.bpr: unknown key 'factor'; did you mean 'factors'?",
        ),
        (CONFIG_PREFIX + "  bpr: {rho: 0.2}", "methods.bpr: unknown key 'rho'"),
        (CONFIG_PREFIX + "  bpr:\n    reg: 1\n    reg: 2", "line 5: the key 'reg' is a duplicate"),
        (
            CONFIG_PREFIX + "  mf: {rho: [0.2, 1.5]}",
            "methods.mf.rho: should be less than or equal to 1, not 1.5",
        ),
        (CONFIG_PREFIX + "  mf: {reg: .nan}", "methods.mf.reg"),
        (CONFIG_PREFIX + "  mf: {reg: []}", "methods.mf.reg: the list is empty"),
        (
            CONFIG_PREFIX + "  mf: {factors: 2000}",
            "methods.mf.factors: should be less than or equal to 1024",
        ),
        (CONFIG_PREFIX + "  mf: {factors: yes}", "factors: cannot be true or false"),
        (CONFIG_PREFIX + "  mf: {iterations: 1.5}", "methods.mf.iterations"),
        (CONFIG_PREFIX + "  mf: {reg: {low: 0.1, high: 1}}", "a range requires search.kind"),
        (CONFIG_PREFIX + "  nowhere:Thing: {}", "cannot load the method nowhere:Thing"),
        (CONFIG_PREFIX + "  os:getcwd: {}", "not a subclass"),
        (CONFIG_PREFIX + "  neupr: {}\nmetrics: auc", "auc requires scores"),
        (CONFIG_PREFIX + "  bpr: {}\nk: [5, 0]", "k[1]: should be greater"),
        (CONFIG_PREFIX + "  bpr: {}\nmetrics: [ndgc]", "did you mean 'ndcg'?"),
        (CONFIG_PREFIX + "  bpr: {}\nsplit: {test: 20}", "split.test: should be a fraction"),
        (CONFIG_PREFIX + "  bpr: {}\nsplit: {by: time}", "demo has no times"),
        (CONFIG_PREFIX + "  bpr: {}\nstudy: {set_size: [1, 2]}", "study: unknown key 'set_size'"),
        (CONFIG_PREFIX + "  bpr: 3", "methods.bpr: must be a mapping or 'search'"),
        (CONFIG_PREFIX + "  bpr: {method: mf}", "bpr is a method name"),
        (CONFIG_PREFIX + "  wide: {method: brp}", "did you mean 'bpr'?"),
        (
            CONFIG_PREFIX + "  external: {lists: a.csv, reg: 1}",
            "methods.external: unknown key 'reg'",
        ),
        (
            CONFIG_PREFIX + "  external: {lists: a.csv}",
            "each of the 3 splits needs a separate file",
        ),
        (CONFIG_PREFIX + "  external: {lists: '{copy}.csv'}", "1.csv does not exist"),
        (CONFIG_PREFIX + "  external: {lists: a.csv}\nmetrics: auc", "auc requires scores"),
        (CONFIG_PREFIX + "  neumf: {}\nsplit: {users: 0.2}", "neumf cannot serve new users"),
        (CONFIG_PREFIX + "  bpr: {}\nsplit: {at: soon}", "split.at: 'soon' is no clear time"),
        (
            CONFIG_PREFIX + "  bpr: {}\nsplit: {at: 2020-01-01, test: 0.2}",
            "give at or test, not both",
        ),
        (CONFIG_PREFIX + "  bpr: {}\nsplit: {valid: 10}", "split.valid: should be less than 1"),
        (
            CONFIG_PREFIX + "  bpr: {}\nseed: [1, 1]",
            "seed: must be an integer or a list of distinct",
        ),
        (CONFIG_PREFIX + "  bpr: {}\nsearch: {metric: gini@5}", "a lower gini is better"),
        (CONFIG_PREFIX + "  bpr: {}\noverrides: {dmeo: {k: 3}}", "did you mean 'demo'?"),
        (CONFIG_PREFIX + "  bpr: {}\noverrides: {demo: {k: 0}}", "overrides.demo.k[0]"),
        ("data: [demo, DEMO]\nmethods: {bpr: }", "'demo' would be used twice"),
        ("data: [demo, {path: no.csv}]\nmethods: {bpr: }", "cannot read no.csv"),
        ("data: gowalla\nsplit: {test: 0.2}\nmethods: {bpr: }", "has a published split"),
        (CONFIG_PREFIX + "  bpr: {reg: [1,}", "line 3"),
        (CONFIG_PREFIX + OVERSIZED_GRID, "160,000 points, which exceeds the limit"),
        pytest.param(EXPONENTIAL_ALIASES, "document exceeds the limit", id="aliases"),
        pytest.param("a: &a [*a]", "document exceeds the limit", id="cycle"),
        pytest.param("[" * 5000, "nesting exceeds the limit", id="deep"),
        pytest.param("#" * 300_000, "limited to 256 KiB", id="large"),
        ("data: !!python/object/apply:os.getcwd []", "line 1"),
    ],
)
def test_run_rejects_invalid_config_before_writing(text, expected_message):
    Path("c.yaml").write_text(text)
    assert expected_message in run_cli_expecting_error("run", "c.yaml")
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("entry", "keys", "expected_message"),
    [
        ({"neumf": {}}, {"split": {"users": 0.2}}, "split.users: neumf cannot serve new users"),
        ({"neupr": {}}, {"metrics": ["auc"]}, "metrics: auc requires scores, but neupr"),
        (
            {"other": {"lists": "a.csv"}},
            {"metrics": ["auc"]},
            "metrics: auc requires scores, but other",
        ),
        ({"mf": {"reg": {"low": 0.1, "high": 1}}}, {}, "methods.mf: a range requires search.kind"),
    ],
)
def test_run_validates_only_selected_methods(entry, keys, expected_message, clicks):
    config = write_config({"poprank": {}} | entry, data={"path": clicks.name}, **keys)
    assert f"c.yaml: {expected_message}" in run_cli_expecting_error(
        "run", config, "--methods", *entry
    )
    run_cli("run", config, "--methods", "poprank")
    assert set(pd.read_csv("results/c/summary.csv")["method"]) == {"poprank"}


def test_yaml_loader_parses_exponents_leading_zeros_and_underscores():
    Path("c.yaml").write_text(
        CONFIG_PREFIX + "  bpr: {iterations: [1e3, 1E+4, 020, 30_000], reg: 1e-2}"
    )
    assert load_single_experiment("c.yaml").spaces[0].domains == {
        "iterations": [1000, 10_000, 20, 30_000],
        "reg": [0.01],
    }


def test_default_grid_is_searched_only_on_request():
    methods = {"bpr": {}, "a": {"method": "bpr", "grid": "default", "reg": 7}, "ease": "search"}
    fixed, overridden, searched = load_single_experiment(write_config(methods)).spaces
    assert not fixed.needs_validation
    assert overridden.domains.keys() == {*find_method("bpr").grid, "reg"}
    assert overridden.domains["reg"] == [7]
    assert searched.domains["reg"] == list(find_method("ease").grid["reg"])


@pytest.mark.parametrize(
    ("key", "expected_names"),
    [
        ("factors", ["poprank", "bpr[factors=1]", "bpr[factors=2]", "ease"]),
        ("ease.reg", ["poprank", "bpr", "ease[reg=1]", "ease[reg=2]"]),
    ],
)
def test_sweep_leaves_unaffected_methods_as_single_rows(key, expected_names):
    config = write_config({"poprank": {}, "bpr": {}, "ease": {}}, study={key: [1, 2]})
    assert [space.name for space in load_single_experiment(config).spaces] == expected_names


def test_load_experiments_selects_dataset_of_bundled_config_with_overrides():
    for name, rho in {"ml100k": 0.8, "ml1m": 0.6}.items():
        experiment = load_single_experiment(f"{name}-beyond")
        assert experiment.data.name == name and experiment.bundled_choices_path.exists()
        assert experiment.spaces[0].domains == {"reg": [0.01], "rho": [rho], "iterations": [10**5]}


def test_data_paths_are_relative_to_config_directory(clicks, monkeypatch):
    config = write_config({"poprank": None}, data={"path": clicks.name}).absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "PopRank" in run_cli("run", config).stdout


def test_run_and_fit_reject_dense_method_that_exceeds_memory():
    Path("wide.csv").write_text(
        "user,item\n" + "".join(f"{n % 101},{n // 2}\n" for n in range(1_000_000))
    )
    assert "ease needs about" in run_cli_expecting_error(
        "run", write_config({"ease": {}}, data={"path": "wide.csv"}, split={"copies": 1})
    )
    assert "ease needs about" in run_cli_expecting_error(
        "fit", "wide.csv", "--method", "ease", "--out", "m"
    )


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").rglob("*.yaml")), ids=lambda path: path.stem
)
def test_load_experiments_finds_bundled_config_by_name(path):
    assert {experiment.path for experiment in load_experiments(path.stem).values()} == {path}


config_tokens = st.sampled_from(
    [
        *Config.model_fields,
        "demo",
        "bpr",
        "mf",
        "reg",
        "iterations",
        "path",
        "splits",
        "low",
        "high",
        "kind",
        "tpe",
        "test",
        "metric",
        "encoding",
        "method",
        "lists",
        "label",
        "search",
        "at",
        "name",
    ]
)
config_values = st.recursive(
    config_tokens | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(config_tokens, children, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(
    st.dictionaries(config_tokens, config_values, max_size=1),
    st.dictionaries(config_tokens, config_values, max_size=2),
)
def test_load_experiments_raises_only_cofi_error_for_arbitrary_values(top_level_keys, parameters):
    Path("c.yaml").write_text(
        json.dumps({"data": "demo", "methods": {"bpr": parameters}} | top_level_keys)
    )
    with suppress(CofiError):
        assert load_experiments("c.yaml")


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(
            [
                *"[]{}:,-?&*!|>'\"#\n a1\t\0",
                ": ",
                "!!int ",
                "!!binary ",
                "<<",
                CONFIG_PREFIX,
                " bpr",
            ]
        )
    )
    .map("".join)
    .map(str.encode)
    | st.binary()
)
def test_load_experiments_raises_only_cofi_error_for_arbitrary_bytes(content):
    Path("c.yaml").write_bytes(content)
    with suppress(CofiError):
        assert load_experiments("c.yaml")
