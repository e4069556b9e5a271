"""The behavior shared by the methods trained with PyTorch."""

import subprocess
import sys

import pandas as pd
import pytest
from support.dense_reference import create_model, make_random_pairs, serialize_ranker, train_ranker

import cofipoints
from cofipoints.errors import CofiError, DivergedError
from cofipoints.utils.parallel import map_in_threads

SMALL_PARAMS = {
    "lightgcn": {"factors": 4, "epochs": 3, "batches": 4},
    "mult-vae": {"factors": 4, "epochs": 3, "hidden": 8, "batch_size": 16},
}
parametrize_methods = pytest.mark.parametrize("name", SMALL_PARAMS)
PAIRS = make_random_pairs(60, 40)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@parametrize_methods
def test_fit_without_pytorch_names_install_command(name, clustered_interactions, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CofiError, match=r'pip install "\.\[torch\]"'):
        cofipoints.fit(clustered_interactions[0], name)


def test_saved_model_recommends_without_pytorch(torch, clustered_interactions):
    history = clustered_interactions[0].head(16).assign(user=1000)
    history.to_csv("history.csv", index=False)
    models = {
        name: cofipoints.fit(clustered_interactions[0], name, **SMALL_PARAMS[name])
        for name in SMALL_PARAMS
    }
    for name, model in models.items():
        model.save(name)
    program = f"""
import sys
sys.modules["torch"] = None
import cofipoints
for name in {list(SMALL_PARAMS)}:
    model = cofipoints.load(name)
    model.recommend().to_csv(name + "-known.csv")
    model.recommend(history="history.csv").to_csv(name + "-new.csv")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    for name, model in models.items():
        for user_group, expected in (
            ("known", model.recommend()),
            ("new", model.recommend(history=history)),
        ):
            assert list(pd.read_csv(f"{name}-{user_group}.csv")["item"]) == list(expected["item"])


@parametrize_methods
def test_checkpoints_are_bit_identical_to_uninterrupted_training(name, torch):
    model = create_model(name, PAIRS, **SMALL_PARAMS[name])
    model.advance(1, lambda _: None)
    checkpoint = model.ranker()
    model.advance(3, lambda _: None)
    assert serialize_ranker(model.ranker()) == serialize_ranker(
        train_ranker(name, PAIRS, **SMALL_PARAMS[name])
    )
    assert serialize_ranker(checkpoint) == serialize_ranker(
        train_ranker(name, PAIRS, **SMALL_PARAMS[name] | {"epochs": 1})
    )


@parametrize_methods
def test_concurrent_trainers_share_no_random_state(name, torch):
    def train_to_bytes(seed):
        return serialize_ranker(train_ranker(name, PAIRS, seed=seed, **SMALL_PARAMS[name]))

    sequential_results = [train_to_bytes(seed) for seed in range(3)]
    assert map_in_threads(train_to_bytes, range(3), threads=3) == sequential_results
    assert sequential_results[0] != sequential_results[1]


@parametrize_methods
def test_training_preserves_global_pytorch_state(name, torch):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        train_ranker(name, PAIRS, threads=threads + 1, **SMALL_PARAMS[name])
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


@parametrize_methods
def test_advance_reports_progress_after_each_step(name, torch):
    reported_progress = []
    create_model(name, PAIRS, **SMALL_PARAMS[name]).advance(2, reported_progress.append)
    assert reported_progress == [step / 4 for step in range(1, 9)]


@parametrize_methods
@pytest.mark.parametrize(
    ("device", "message"), [("cuda:99", "cannot use cuda:99"), ("gpu", "cuda")]
)
def test_fit_rejects_unavailable_device(name, device, message, clustered_interactions, torch):
    with pytest.raises(CofiError, match=f"device: .*{message}"):
        cofipoints.fit(clustered_interactions[0], name, device=device)


def test_ranker_raises_diverged_error_after_overflow(torch):
    model = create_model("mult-vae", PAIRS, **SMALL_PARAMS["mult-vae"])
    model.trainer.weights["log_variance_biases"].detach().fill_(1000)
    model.advance(1, lambda _: None)
    with pytest.raises(DivergedError):
        model.ranker()
