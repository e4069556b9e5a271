"""The commands that use a saved model: `recommend`, `similar` and `export`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cofipoints.cli.options import MinRatingOption, ReadOption, parse_reader_options
from cofipoints.progress import Watcher
lazy from cofipoints.cli.console import open_console
lazy from cofipoints.io.interaction_reader import EMPTY_SCHEMA, read
lazy from cofipoints.serving.model import load
lazy from cofipoints.serving.result_table import (
    RECOMMENDATION_COLUMNS,
    SIMILAR_ITEM_COLUMNS,
    ResultBatch,
)
lazy from cofipoints.serving.result_writer import write_csv, write_result_file
lazy from cofipoints.utils.file_writer import Writer

app = typer.Typer()

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A file that `cofi fit` saved.")]
KOption = Annotated[
    int, Option("-k", min=1, metavar="N", help="The number of results for each user or item.")
]
OnlyOption = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Return only these items: a table with an item column, or a text file with one or "
        "more IDs on each line. It must match at least one item.",
    ),
]
ExceptOption = Annotated[
    Path | None,
    Option(
        "--except",
        metavar="FILE",
        help="Return none of these items: a file as for --only, which may also be empty.",
    ),
]
ItemsOption = Annotated[
    Path | None, Option(metavar="FILE", help="Add the columns of an item table, such as titles.")
]
OutputFileOption = Annotated[
    Path | None,
    Option(
        "--out",
        metavar="FILE",
        help="The output file: .parquet or .pq for Parquet; .csv, .txt or no extension for CSV. "
        "Only an earlier output is replaced, and only if no column but `because` is lost. "
        "[default: CSV on standard output]",
    ),
]
RawOption = Annotated[
    bool,
    Option(
        "--raw",
        help="Do not escape CSV values. By default, text that a spreadsheet would evaluate as a "
        "formula gets a leading apostrophe.",
    ),
]


def _write_results(
    leading_columns: tuple[str, ...],
    batches: Iterable[ResultBatch],
    output_path: Path | None,
    input_paths: list[Path | None],
    raw: bool,
    watcher: Watcher,
) -> None:
    if output_path is None:
        write_csv(sys.stdout.buffer, batches, raw, watcher)
    else:
        writer = Writer(filter(None, input_paths))
        write_result_file(writer, output_path, leading_columns, batches, raw, watcher)
        watcher.note(f"Wrote {output_path}")


@app.command("recommend")
def recommend_items(
    model_path: ModelArgument,
    users: Annotated[
        list[str] | None,
        Option(
            "--user",
            metavar="ID",
            help="A user; repeatable. An unknown user gets popular items. "
            "[default: the users of --history, or else all training users]",
        ),
    ] = None,
    history_path: Annotated[
        Path | None,
        Option(
            "--history",
            metavar="FILE",
            help="Further interactions of new or training users. It is read with the model's "
            "columns and options, which --read and --min-rating override. An event that training "
            "had counts once.",
        ),
    ] = None,
    k: KOption = 10,
    only: OnlyOption = None,
    except_: ExceptOption = None,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Add the column `because`: the user's history item that contributes most to the "
            "score. With --items, also add that item's columns, such as because_title.",
        ),
    ] = False,
    items: ItemsOption = None,
    output_path: OutputFileOption = None,
    min_rating: MinRatingOption = None,
    read_arguments: ReadOption = None,
    raw: RawOption = False,
) -> None:
    """List each user's top-k items: user,rank,item,score."""
    with open_console() as console:
        model, history = load(model_path), None
        if history_path:
            history = read(
                history_path,
                requires_positives=False,
                reference_schema=model.seen.schema or EMPTY_SCHEMA,
                watcher=console,
                **parse_reader_options(read_arguments, min_rating),
            )
        elif read_arguments or min_rating is not None:
            console.note("--read and --min-rating have no effect without --history")
        batches = model.request_handler.generate_recommendations(
            users,
            k,
            history=history,
            only=only,
            except_=except_,
            explain=explain,
            items=items,
            watcher=console,
        )
        input_paths = [model_path, history_path, only, except_, items]
        _write_results(RECOMMENDATION_COLUMNS, batches, output_path, input_paths, raw, console)


@app.command("similar")
def find_similar_items(
    model_path: ModelArgument,
    item_ids: Annotated[
        list[str] | None,
        Option("--item", metavar="ID", help="An item; repeatable. [default: all items]"),
    ] = None,
    k: KOption = 10,
    only: OnlyOption = None,
    except_: ExceptOption = None,
    items: ItemsOption = None,
    output_path: OutputFileOption = None,
    raw: RawOption = False,
) -> None:
    """List each item's most similar items: item,rank,similar,score."""
    with open_console() as console:
        batches = load(model_path).request_handler.generate_similar_items(
            item_ids, k, only=only, except_=except_, items=items, watcher=console
        )
        input_paths = [model_path, only, except_, items]
        _write_results(SIMILAR_ITEM_COLUMNS, batches, output_path, input_paths, raw, console)


@app.command("export")
def export_embeddings(
    model_path: ModelArgument,
    output_directory: Annotated[
        Path,
        Option("--out", metavar="DIR", help="The directory of users.parquet and items.parquet."),
    ],
) -> None:
    """Write the user and item embeddings, for a vector index."""
    with open_console() as console:
        load(model_path).export(output_directory, watcher=console)
