"""`Model`, a trained model that takes and returns external IDs, and `load`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from cofipoints.data.events import Events
from cofipoints.evaluation.metrics import PAPER_METRICS
from cofipoints.progress import SILENT, Watcher
from cofipoints.ranking.ranker import Ranker
from cofipoints.ranking.recommender import Recommender
from cofipoints.serving.embedding_export import write_embeddings
from cofipoints.serving.item_filter import ItemIds
from cofipoints.serving.request_handler import RequestHandler
from cofipoints.serving.result_table import build_frame
from cofipoints.serving.serialization import StoredModel, fold_in_users, read_model, write_model
from cofipoints.utils.file_writer import StrPath
lazy from cofipoints.io.interaction_reader import Data
lazy from cofipoints.serving.holdout_evaluation import evaluate_model


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model, as `fit` and `load` return it. It is thread-safe.

    Its methods raise a `CofiError` for invalid input. Without a `watcher`, they report unknown
    users, unknown items and skipped rows as a `UserWarning`; `watcher=Watcher()` silences these.

    Attributes:
        method: The method's name.
        params: All of its parameters, defaults included.
        seen: The training data. `seen.users` and `seen.items` are the IDs that the model knows.
        recommender: The trained model, on indices instead of IDs.
        repeats: Whether a user's positive items may be recommended to that user.
        notes: Messages from training, such as a summary of the hold-out scores.
        horizon: The `horizon` that it was fitted with, or None for the default.
        holdout_ndcg: NDCG@10 on hold-outs of the training data, by name: of the model, of the
            baselines that apply, and of any base models. It is empty if the fit was not assessed.
    """

    method: str
    params: dict[str, Any]
    seen: Events
    recommender: Recommender
    repeats: bool = False
    notes: tuple[str, ...] = ()
    horizon: str | None = None
    holdout_ndcg: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        user_count, item_count = self.seen.pairs.shape
        return f"<Model {self.method}: {user_count:,} users, {item_count:,} items>"

    @property
    def ranker(self) -> Ranker:
        """The `Ranker` that holds the fitted parameters."""
        return self.recommender.ranker

    @cached_property
    def request_handler(self) -> RequestHandler:
        """Generates the rows of `recommend` and `similar` in batches, to bound memory use."""
        return RequestHandler(self.recommender, self.seen, self.repeats)

    def recommend(
        self,
        users: Iterable[object] | str | int | None = None,
        k: int = 10,
        *,
        history: Data | None = None,
        only: ItemIds | None = None,
        except_: ItemIds | None = None,
        explain: bool = False,
        items: Data | None = None,
        watcher: Watcher = SILENT,
    ) -> pd.DataFrame:
        """Return each user's top-k items, with the columns user, rank, item and score.

        An item for which the user has a row, in training or in `history`, is excluded, unless the
        pair is positive and the model has `repeats`. A user with no known positive item gets the
        most popular items, or with timestamps the recently popular ones.

        Args:
            users: One ID or several. The default is the users of `history`, or else of training.
            k: The number of items for each user. There are fewer only if fewer candidates remain.
            history: Further interactions of new or training users, in any form that `read` takes.
                A table is matched to the training schema by column name, and read with the
                training options. A training user's events are added to those of training; an event
                that training had counts once. Missing timestamps are the end time of training, and
                missing weights its median weight. Unknown items are ignored. The rows of a sparse
                matrix are new users.
            only: Recommend only these items: an iterable of IDs, a frame, or the path of a table
                or of a text file with one or more IDs on each line. A `str` is always a path.
            except_: Recommend none of these items, in the same forms.
            explain: Add the column `because`: the user's history item that contributes most to
                the score, or null if none does.
            items: An item table, as a path or a frame. Its columns are added for the recommended
                item, and with `explain` also for the `because` item, as `because_title` for
                `title`. A column name that is already in use gets the prefix `item_`.
            watcher: Receives messages and warnings.

        Raises:
            ConfigError: If `k` or an ID in `users` is invalid.
            DataError: If an input is unreadable; if `only`, `items` or an `except_` file or frame
                has IDs but none that the model knows; if an `only` file is empty; or if an
                `except_` ID differs from an item's only by leading zeros.
        """
        return build_frame(
            self.request_handler.generate_recommendations(
                users,
                k,
                history=history,
                only=only,
                except_=except_,
                explain=explain,
                items=items,
                watcher=watcher,
            )
        )

    def similar(
        self,
        to: Iterable[object] | str | int | None = None,
        k: int = 10,
        *,
        only: ItemIds | None = None,
        except_: ItemIds | None = None,
        items: Data | None = None,
        watcher: Watcher = SILENT,
    ) -> pd.DataFrame:
        """Return each item's k most similar items, with the columns item, rank, similar and score.

        The score is the cosine of two items' factors, or an item-to-item method's weight.

        Args:
            to: One item ID or several. The default is all items. An unknown ID is a `DataError`.
            k: The number of similar items for each item.
            only: Return only these similar items, as in `recommend`.
            except_: Return none of these similar items, as in `recommend`.
            items: An item table, as a path or a frame. Its columns are added for the similar item.
            watcher: Receives messages and warnings.
        """
        return build_frame(
            self.request_handler.generate_similar_items(
                to, k, only=only, except_=except_, items=items, watcher=watcher
            )
        )

    def similar_items(self, item: object, k: int = 10) -> pd.DataFrame:
        """Return the k items most similar to `item`, with the columns item and score."""
        return self.similar([item], k)[["similar", "score"]].rename(columns={"similar": "item"})

    def evaluate(
        self, test: Data, k: int | Sequence[int] = 5, metrics: Sequence[str] = PAPER_METRICS
    ) -> dict[str, float]:
        """Return each metric's mean on held-out data, by names such as ndcg@5.

        It follows the protocol of `run`, in which a non-positive training pair stays a candidate.

        Args:
            test: The held-out interactions, read with the training schema as a `history` is. They
                must share no pair with the training data, or with `repeats` no event with the same
                user, item and timestamp.
            k: One cutoff or several.
            metrics: The metric names. The default is precision, recall, f1, ndcg and one-call.
        """
        return evaluate_model(self.recommender, self.seen, self.repeats, test, k, metrics)

    def export(self, out: StrPath, *, watcher: Watcher = SILENT) -> None:
        """Write users.parquet and items.parquet, each with IDs and embeddings, for a vector index.

        Args:
            out: The output directory. Only the unedited files of an earlier export are replaced.
            watcher: Is told whether the inner products are exactly the model's scores. The Parquet
                metadata has the same statement.
        """
        write_embeddings(Path(out), self.ranker, self.seen, watcher)

    def save(self, path: StrPath | BinaryIO) -> None:
        """Write the model to a path, atomically, or to a binary stream.

        An existing file is replaced only if it is a model file.

        Raises:
            ModelFileError: If the ranker has no `kind`, or has a non-finite or non-numeric array.
        """
        stored = StoredModel(
            self.method,
            self.params,
            self.seen,
            self.ranker,
            self.recommender.popularity,
            self.repeats,
            self.notes,
            self.horizon,
            self.holdout_ndcg,
        )
        write_model(path, stored)


def load(path: StrPath | BinaryIO) -> Model:
    """Return the model in a file or a binary stream. Loading executes no code from the file.

    Raises:
        ModelFileError: If the file is unreadable, is not a model, is damaged, has a later format,
            or has a custom ranker whose module is not imported.
    """
    stored = read_model(path)
    fold_in = partial(fold_in_users, stored.method, stored.params, stored.ranker)
    return Model(
        stored.method,
        stored.params,
        stored.training_events,
        Recommender(stored.ranker, fold_in, stored.popularity),
        stored.repeats,
        stored.notes,
        stored.horizon,
        stored.holdout_ndcg,
    )
