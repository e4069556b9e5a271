"""LightGCN and Mult-VAE versus other implementations, on ML1M-m1, in one-thread CPU time."""

import math
import sys
import time
from contextlib import suppress
from functools import cache
from statistics import median

import cornac
import numpy as np
import torch
from scipy import sparse
from threadpoolctl import threadpool_limits

from cofipoints import Watcher
from cofipoints.datasets.registry import load_dataset_files
from cofipoints.evaluation.evaluator import evaluate_recommender
from cofipoints.models.pytorch.lightgcn import LightGCN, LightGCNParams
from cofipoints.models.pytorch.mult_vae import MultVAE, MultVAEParams
from cofipoints.ranking.ranker import Scores
from cofipoints.ranking.recommender import Recommender
from cofipoints.report.table import ReportTable
from cofipoints.splitting.evaluation_task import EvaluationTask
from scripts.bench.fixtures import split_randomly

METRICS = ["recall@20", "ndcg@20"]
TIMED_STEP_COUNT = 32
EVALUATION_EPOCHS = range(5, 81, 5)  # the epochs at which validation NDCG is computed
PATIENCE = 10  # epochs without improvement before early stopping
BETAS = [0.2, 0.5, 1]  # from the paper's value to Cornac's default

torch.set_num_threads(1)
threadpool_limits(1)


@cache
def load_tasks():
    """Return the validation task, which holds out 10% of the training pairs, and the test task."""
    train, test = load_dataset_files("ml1m-m1", None, False, Watcher())
    validation_task = EvaluationTask.from_events(*split_randomly(train, 0.1))
    return validation_task, EvaluationTask.from_events(train, test)


def train_reference_lightgcn(params, train, report_progress):
    """Train as the authors' code and RecBole do: `torch.sparse.mm`, with autograd through it.

    Negative samples are not checked against the user's history, which favors this implementation.
    """
    graph = sparse.bmat([[None, train.matrix], [train.matrix.T, None]], "coo")
    sqrt_degrees = np.sqrt(np.ravel(graph.sum(axis=1)))
    adjacency = torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(graph.coords)),
        torch.from_numpy(1 / (sqrt_degrees[graph.row] * sqrt_degrees[graph.col])),
        graph.shape,
        check_invariants=True,
    ).coalesce()
    embeddings = (0.1 * torch.randn(len(sqrt_degrees), params.factors)).requires_grad_()
    optimizer = torch.optim.Adam([embeddings], params.learning_rate)
    users, items = (
        torch.tensor(indices, dtype=torch.int64) for indices in (train.users, train.items)
    )
    for batch in torch.randperm(len(train)).tensor_split(params.batches):
        layers = [embeddings]
        for _ in range(params.layers):
            layers.append(torch.sparse.mm(adjacency, layers[-1]))
        factors = torch.stack(layers).mean(0)
        negatives = torch.randint(train.item_count, batch.shape)
        nodes = users[batch], train.user_count + items[batch], train.user_count + negatives
        u, i, j = (factors[indices] for indices in nodes)
        losses = torch.nn.functional.softplus((u * j).sum(1) - (u * i).sum(1))
        l2_penalty = sum(embeddings[indices].square().sum() for indices in nodes)
        optimizer.zero_grad()
        (losses.mean() + params.reg / 2 * l2_penalty / len(batch)).backward()
        optimizer.step()
        report_progress(0)


def train_cofipoints_lightgcn(params, train, report_progress):
    LightGCN(params, train, seed=0).advance(1, report_progress)


class StopTrainingError(Exception):
    """Raised by a callback to stop training."""


def measure_step_seconds(train_model, params, train):
    """Return the median CPU seconds per step over the first `TIMED_STEP_COUNT` steps."""
    timestamps = []

    def report_progress(_):
        timestamps.append(time.process_time())
        if len(timestamps) == TIMED_STEP_COUNT:
            raise StopTrainingError

    try:
        train_model(params, train, report_progress)
    except StopTrainingError:
        return median(np.diff(timestamps))


def benchmark_lightgcn():
    """Time an epoch with the default batch count, and with the common batch size of 2,048."""
    train, rows = load_tasks()[1].train, []
    for batch_count in (
        LightGCN.resolve_params(LightGCNParams(), train).batches,
        math.ceil(len(train) / 2048),
    ):
        params = LightGCN.resolve_params(LightGCNParams(batches=batch_count), train)
        seconds, reference_seconds = (
            batch_count * measure_step_seconds(train_model, params, train)
            for train_model in (train_cofipoints_lightgcn, train_reference_lightgcn)
        )
        speedup = reference_seconds / seconds
        rows.append(
            [str(batch_count), f"{seconds:.2f}", f"{reference_seconds:.2f}", f"{speedup:.1f}"]
        )
    header = ["Batches per epoch", "cofipoints", "Reference", "Speedup"]
    title = f"LightGCN: seconds per epoch, from the median of {TIMED_STEP_COUNT} steps"
    yield ReportTable(title, header, rows)


def train_cofipoints_vae(params, train, on_checkpoint):
    """Train, and call `on_checkpoint(epochs, recommender)` at each of `EVALUATION_EPOCHS`."""
    model = MultVAE(params, train, seed=0)
    for epochs in range(EVALUATION_EPOCHS.start, params.epochs + 1, EVALUATION_EPOCHS.step):
        model.advance(epochs, lambda _: None)
        on_checkpoint(epochs, model.build_recommender())


def train_cornac_vae(params, train, on_checkpoint):
    """Like `train_cofipoints_vae`, for Cornac's VAECF with the same hyperparameters."""
    id_maps = ({index: index for index in range(count)} for count in train.shape)
    triples = train.users.astype(int), train.items.astype(int), np.ones(len(train))
    data = cornac.data.Dataset(*train.shape, *id_maps, triples)
    model = cornac.models.VAECF(
        k=params.factors,
        autoencoder_structure=[params.hidden],
        n_epochs=params.epochs,
        batch_size=params.batch_size,
        learning_rate=params.learning_rate,
        beta=params.beta,
        seed=0,
    )
    iterate_batches, epochs = data.user_iter, iter(range(1, params.epochs + 1))

    def compute_scores(users):
        with torch.no_grad():
            mean, _ = model.vae.encode(torch.tensor(train.matrix[users].toarray()))
            return model.vae.decode(mean).numpy()

    def iterate_epoch(*args, **kwargs):  # Cornac has no end-of-epoch callback
        yield from iterate_batches(*args, **kwargs)
        if (epoch := next(epochs)) in EVALUATION_EPOCHS:
            ranker = Scores(compute_scores)  # all users are known, so fold-in is never called
            on_checkpoint(epoch, Recommender(ranker, lambda _: ranker, train.item_degrees))

    data.user_iter = iterate_epoch
    model.fit(data)


def compute_metrics(task, recommender):
    return [values.mean() for values in evaluate_recommender(task, recommender, METRICS).values()]


def compute_learning_curve(train_model, beta):
    """Return validation NDCG by number of epochs, with early stopping."""
    validation_task, ndcgs = load_tasks()[0], {}

    def on_checkpoint(epochs, recommender):
        ndcgs[epochs] = compute_metrics(validation_task, recommender)[1]
        if epochs - max(ndcgs, key=ndcgs.__getitem__) >= PATIENCE:
            raise StopTrainingError

    with suppress(StopTrainingError):
        train_model(
            MultVAEParams(beta=beta, epochs=EVALUATION_EPOCHS[-1]),
            validation_task.train,
            on_checkpoint,
        )
    print(train_model.__name__, beta, np.round([*ndcgs.values()], 4), file=sys.stderr)
    return ndcgs


def tune_and_evaluate(label, train_model):
    """Select β and the epoch count on validation, refit on all training pairs, and test."""
    ndcgs = {
        (beta, epochs): ndcg
        for beta in BETAS
        for epochs, ndcg in compute_learning_curve(train_model, beta).items()
    }
    beta, epochs = max(ndcgs, key=ndcgs.__getitem__)
    checkpoints: dict[int, Recommender] = {}
    test_task, start_time = load_tasks()[1], time.process_time()
    train_model(MultVAEParams(beta=beta, epochs=epochs), test_task.train, checkpoints.__setitem__)
    seconds_per_epoch = (time.process_time() - start_time) / epochs
    cells = [f"{value:.4f}" for value in compute_metrics(test_task, checkpoints[epochs])]
    return [label, str(beta), str(epochs), *cells, f"{seconds_per_epoch:.2f}"]


def benchmark_mult_vae():
    """Compare Mult-VAE and VAECF with the paper's layer sizes and the same search."""
    rows = [
        tune_and_evaluate("Mult-VAE", train_cofipoints_vae),
        tune_and_evaluate("VAECF", train_cornac_vae),
    ]
    header = ["Method", "β", "Epochs", "Recall@20", "NDCG@20", "Seconds per epoch"]
    yield ReportTable("Mult-VAE and Cornac's VAECF: test results", header, rows)
