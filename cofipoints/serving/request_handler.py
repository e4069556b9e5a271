"""Executes `recommend` and `similar` requests in batches, on all usable cores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import EncodedColumn
from cofipoints.errors import DataError
from cofipoints.progress import Watcher
from cofipoints.ranking.query import Query
from cofipoints.ranking.recommender import Recommender
from cofipoints.serving.interaction_index import TrainingIndex
from cofipoints.serving.item_filter import ItemIds, build_item_mask
from cofipoints.serving.item_metadata import ItemMetadata
from cofipoints.serving.query_builder import QueryBuilder, parse_ids
from cofipoints.serving.result_table import (
    RECOMMENDATION_COLUMNS,
    SIMILAR_ITEM_COLUMNS,
    ResultBatch,
    build_result_batch,
    generate_batch_slices,
    make_nullable,
    resolve_k,
)
from cofipoints.utils.system_limits import count_usable_cores
lazy from cofipoints.io.interaction_reader import EMPTY_SCHEMA, Data, read


class RequestHandler:
    """Generates the rows of `Model.recommend` and `Model.similar`, which document the arguments."""

    def __init__(self, recommender: Recommender, training_events: Events, repeats: bool) -> None:
        self._recommender, self._repeats = recommender, repeats
        self._training, self._item_ids = TrainingIndex(training_events), training_events.items

    def generate_recommendations(
        self,
        users: object,
        k: int,
        *,
        history: Data | None,
        only: ItemIds | None,
        except_: ItemIds | None,
        explain: bool,
        items: Data | None,
        watcher: Watcher,
    ) -> Iterator[ResultBatch]:
        """Yield the top-k items of `users`, in at least one batch."""
        k, builder = resolve_k(k, len(self._item_ids)), self._create_query_builder(history, watcher)
        user_ids = builder.resolve_user_ids(users)
        allowed = build_item_mask(self._training, only, except_, watcher)
        metadata = ItemMetadata(self._item_ids, items, watcher)
        for message in builder.list_warnings(user_ids):
            watcher.warn(message)
        for batch_slice in generate_batch_slices(len(user_ids), k):
            batch_ids = user_ids[batch_slice]
            query, reasons = builder.build_query(batch_ids, allowed), None
            if explain:
                top_k, reasons = self._recommender.rank_and_explain(query, k, count_usable_cores())
            else:
                top_k = self._recommender.rank_top_k(query, k, count_usable_cores())
            batch = build_result_batch(RECOMMENDATION_COLUMNS, batch_ids, top_k, self._item_ids)
            is_valid = top_k.items >= 0
            if reasons is not None:
                batch["because"] = EncodedColumn(reasons[is_valid], make_nullable(self._item_ids))
            metadata.add_columns(batch, top_k.items[is_valid])
            if reasons is not None:
                metadata.add_columns(batch, reasons[is_valid], "because_")
            yield batch

    def _create_query_builder(self, history: Data | None, watcher: Watcher) -> QueryBuilder:
        if history is None:
            return QueryBuilder(self._training, self._repeats, None)
        schema = self._training.events.schema or EMPTY_SCHEMA
        events = read(history, requires_positives=False, reference_schema=schema, watcher=watcher)
        return QueryBuilder(self._training, self._repeats, events, sparse.issparse(history))

    @cached_property
    def _item_recommender(self) -> Recommender:
        return replace(self._recommender, ranker=self._recommender.ranker.make_item_ranker())

    def generate_similar_items(
        self,
        to: object,
        k: int,
        *,
        only: ItemIds | None,
        except_: ItemIds | None,
        items: Data | None,
        watcher: Watcher,
    ) -> Iterator[ResultBatch]:
        """Yield the k most similar items of each item in `to`, in at least one batch."""
        k, item_indices = resolve_k(k, len(self._item_ids)), self._get_item_indices(to)
        allowed = build_item_mask(self._training, only, except_, watcher)
        metadata = ItemMetadata(self._item_ids, items, watcher)
        for batch_slice in generate_batch_slices(len(item_indices), k):
            query = Query.from_items(item_indices[batch_slice], len(self._item_ids), allowed)
            top_k = self._item_recommender.rank_top_k(query, k, count_usable_cores())
            batch_ids = self._item_ids[item_indices[batch_slice]]
            batch = build_result_batch(SIMILAR_ITEM_COLUMNS, batch_ids, top_k, self._item_ids)
            metadata.add_columns(batch, top_k.items[top_k.items >= 0])
            yield batch

    def _get_item_indices(self, requested_items: object) -> np.ndarray:
        if requested_items is None:
            return np.arange(len(self._item_ids))
        ids = parse_ids(requested_items, "item")
        indices = self._training.item_index.get_indices(ids)
        if (indices < 0).any():
            raise DataError(f"the model does not know the item {ids[indices < 0].tolist()[0]!r}")
        return indices.astype(np.int64)
