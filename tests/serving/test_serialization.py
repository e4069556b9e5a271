"""`Model.save` and `load`, including files of earlier formats."""

import io
import json
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st

import cofipoints
from cofipoints import CofiError


def save_with_header(path, **changes):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes()) | changes
    np.savez("changed.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")})
    return "changed.npz"


class MarkerOnUnpickle:
    """Creates the file `executed` if it is unpickled."""

    def __reduce__(self):
        return Path("executed").touch, ()


@pytest.fixture(scope="module")
def model_path(clustered_interactions, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.npz"
    interactions = clustered_interactions[0].assign(amount=lambda frame: frame["item"] % 5)
    cofipoints.fit(cofipoints.read(interactions, weight="amount"), "bpr", iterations=100).save(path)
    return path


def test_load_rejects_truncated_foreign_and_malicious_files(model_path):
    arrays = dict(np.load(model_path))
    changes = [
        {"header": np.array([MarkerOnUnpickle()], object)},
        {"seen.members": arrays["seen.members"] + 10**6},
        {"seen.starts": arrays["seen.starts"][::-1]},
        {"seen.log.starts": arrays["seen.log.starts"] * 2},
        {"seen.log.weights": -arrays["seen.log.weights"]},
        {"passed.members": arrays["passed.members"] + 10**6},
        {"ranker.items": arrays["ranker.items"][:-1]},
        {"ranker.users": arrays["ranker.users"] * np.nan},
    ]
    for index, change in enumerate(changes):
        np.savez(f"invalid{index}.npz", **arrays | change)
    np.savez("invalid-foreign.npz", x=np.ones(3))
    for name, content in {
        "truncated": model_path.read_bytes()[:-99],
        "empty": b"",
        "pickle": pickle.dumps(MarkerOnUnpickle()),
    }.items():
        Path(f"invalid-{name}.npz").write_bytes(content)
    for path in Path().glob("invalid*.npz"):
        assert f"{path} is not a model" in run_cli_expecting_error("recommend", path)
    assert not Path("executed").exists()


def test_load_advises_upgrade_for_later_format(model_path):
    np.savez(
        "later.npz",
        **dict(np.load(model_path)) | {"header": np.frombuffer(b'{"cofipoints": 99}', np.uint8)},
    )
    assert "upgrade cofipoints" in run_cli_expecting_error("recommend", "later.npz")


@given(st.integers(-700, 200), st.integers(0, 255))
def test_load_rejects_or_tolerates_changed_byte(model_path, index, value):
    content = bytearray(model_path.read_bytes())
    content[index] = value
    Path("m.npz").write_bytes(content)
    with suppress(CofiError):
        assert (
            cofipoints.load("m.npz").recommend(1).equals(cofipoints.load(model_path).recommend(1))
        )


@dataclass(eq=False)
class ArrayDictRanker(cofipoints.Ranker, kind="test-array-dict"):
    arrays: dict

    def scores(self, query):
        return np.tile(self.arrays["a.b"], (len(query), 1))

    def to_arrays(self):
        return self.arrays

    @classmethod
    def from_arrays(cls, arrays):
        return cls(dict(arrays))


def fit_with_arrays(data, **arrays):
    """Return a model whose ranker stores `arrays`."""

    class CustomMethod(cofipoints.Method):
        uses_times = True

        def ranker(self):
            return ArrayDictRanker(
                {"a.b": np.arange(self.train.item_count, dtype=np.float16), **arrays}
            )

    return cofipoints.fit(data, CustomMethod, repeats=True)


def test_save_and_load_preserve_events_and_arrays():
    interactions = cofipoints.timed_log().assign(quantity=lambda frame: frame["quantity"] - 1)
    arrays = {"timestamp": np.array(2**62), "mask": np.ones((2, 3), bool), "empty": np.zeros(0)}
    model = fit_with_arrays(cofipoints.read(interactions, weight="quantity"), **arrays)
    model.save("m.npz")
    loaded = cofipoints.load("m.npz")
    assert loaded.repeats and loaded.seen.digest == model.seen.digest
    assert loaded.seen.pairs.times is not None and loaded.seen.pairs.weights is not None
    assert loaded.seen.non_positive_pairs.to_frame().equals(
        model.seen.non_positive_pairs.to_frame()
    )
    for name, array in model.ranker.arrays.items():
        np.testing.assert_array_equal(loaded.ranker.arrays[name], array, strict=True)


@pytest.mark.parametrize("array", [np.array([np.inf]), np.array([MarkerOnUnpickle()])])
def test_save_rejects_non_finite_and_object_arrays(array, clustered_interactions):
    with pytest.raises(CofiError, match="invalid is non-finite or non-numeric"):
        fit_with_arrays(clustered_interactions[0], invalid=array).save("m.npz")
    assert not list(Path().iterdir())


def test_load_does_not_import_module_named_in_file(model_path, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("named_module.py").write_text("open('executed', 'w')")
    Path("history.csv").write_text("user,item\nnew,1\n")
    assert "unknown kind" in run_cli_expecting_error(
        "recommend", save_with_header(model_path, method="named_module:X", ranker="x")
    )
    path = save_with_header(model_path, method="named_module:X")
    assert "not built in" in run_cli_expecting_error("recommend", path, "--history", "history.csv")
    assert not Path("executed").exists()


def test_recommend_in_new_process_imports_no_slow_module():
    code = (
        "import sys; from cofipoints.cli import app\n"
        "for path in sys.argv[1:]:\n"
        "    app(['recommend', path, '--user', '1'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    paths = [ROOT / f"tests/format-1/{name}.npz" for name in ("bpr", "neumf")]
    process = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert process.stdout.count("user,rank,item,score") == 2, process.stderr
    slow_modules = {
        "torch",
        "matplotlib",
        "scipy.sparse",
        "cofipoints.api.fitting",
        "cofipoints.io.interaction_reader",
    }
    assert not slow_modules & set(process.stdout.split())


@pytest.mark.parametrize("method", ["bpr", "ease", "item-knn", "neumf", "neupr"])
def test_load_format_1_reproduces_recommendations_and_can_be_overwritten(method):
    expected = pd.read_csv(ROOT / "tests/format-1/lists.csv").query("method == @method")
    shutil.copyfile(ROOT / f"tests/format-1/{method}.npz", "m.npz")
    for _ in range(2):
        model = cofipoints.load("m.npz")
        assert model.recommend(k=2)["item"].tolist() == expected["item"].tolist()
        model.save("m.npz")


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/format-2/models/*.npz")), ids=lambda path: path.stem
)
def test_load_format_2_reproduces_recommendations(path):
    actual, expected = cofipoints.load(path).recommend(k=2), pd.read_csv(path.with_suffix(".csv"))
    assert actual["item"].tolist() == expected["item"].tolist()
    assert actual["score"].tolist() == pytest.approx(expected["score"].tolist(), rel=1e-3, abs=1e-5)


BLEND_SAMPLES = ROOT / "tests/format-2/blend"


def assert_recommendations_match(actual, expected_path):
    """Compare scores by rank and by item, so that near-ties may swap between CPUs."""
    expected = pd.read_csv(expected_path)
    np.testing.assert_allclose(actual["score"], expected["score"], atol=2e-3)
    matched = actual.astype({"user": int}).merge(expected, on=["user", "item"])
    assert len(matched) >= len(expected) - 1
    np.testing.assert_allclose(matched["score_x"], matched["score_y"], atol=2e-3)


@pytest.mark.parametrize(("version", "name"), [(2, "cutoff"), (2, "next"), (3, "next")])
def test_load_blend_sample_reproduces_reranked_recommendations(version, name):
    directory = ROOT / f"tests/format-{version}/blend"
    shutil.copyfile(directory / f"{name}.npz", "m.npz")
    for _ in range(2):
        model = cofipoints.load("m.npz")
        known_users = pd.concat([model.recommend(range(1, 21), k=10), model.recommend([21], k=160)])
        assert_recommendations_match(known_users, directory / f"{name}-known-users.csv")
        history_users = model.recommend(
            history=directory / "history.csv", watcher=cofipoints.Watcher()
        )
        assert_recommendations_match(history_users, directory / f"{name}-history-users.csv")
        model.save("m.npz")


def test_load_rejects_unknown_blend_feature():
    arrays = dict(np.load(BLEND_SAMPLES / "cutoff.npz"))
    config = arrays["ranker.choices"].tobytes().replace(b"mean cosine", b"mean_cosine")
    np.savez("renamed.npz", **arrays | {"ranker.choices": np.frombuffer(config, np.uint8)})
    with pytest.raises(cofipoints.ModelFileError, match=r"renamed\.npz.*'mean_cosine'"):
        cofipoints.load("renamed.npz")


def test_save_and_load_accept_binary_streams(model_path):
    model, stream = cofipoints.load(model_path), io.BytesIO()
    model.save(stream)
    stream.seek(0)
    assert cofipoints.load(stream).recommend().equals(model.recommend())
    with pytest.raises(cofipoints.ModelFileError, match="the stream is not a model"):
        cofipoints.load(stream)
