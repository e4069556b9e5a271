"""The commands that take the user's own data: `init`, `fit` and `evaluate`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import cofipoints
from cofipoints.cli import model_commands
from cofipoints.cli.options import (
    MinRatingOption,
    ReadOption,
    parse_assignments,
    parse_comma_list,
    parse_reader_options,
)
lazy from cofipoints.api.config_template import write_config_template
lazy from cofipoints.api.fit_arguments import load_run_options, resolve_method_and_params
lazy from cofipoints.cli.console import open_console
lazy from cofipoints.serving.serialization import is_model_file
lazy from cofipoints.utils.file_writer import Writer

app = typer.Typer()
app.add_typer(model_commands.app)

DataArgument = Annotated[
    Path,
    Argument(metavar="FILE", help="Interactions: a table with a user and an item in each row."),
]


@app.command("init")
def create_config(
    data_path: DataArgument,
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="CONFIG",
            help="The config file, which must not exist. "
            "[default: FILE's name with .yaml, in the working directory]",
        ),
    ] = None,
    min_rating: MinRatingOption = None,
    read_arguments: ReadOption = None,
) -> None:
    """Write a commented experiment config for a data file."""
    with open_console() as console:
        output_path = output_path or Path(f"{data_path.name.lstrip('.').partition('.')[0]}.yaml")
        reader_options = parse_reader_options(read_arguments, min_rating)
        write_config_template(data_path, output_path, reader_options, console)
        console.note(f"Wrote {output_path}. Next: cofi run {shlex.quote(str(output_path))}")


@app.command("fit")
def fit_model(
    data_path: DataArgument,
    output_path: Annotated[
        Path,
        Option(
            "--out",
            metavar="MODEL",
            help="The model file, in .npz format. Only a model file is replaced.",
        ),
    ],
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A name that `cofi methods` lists, or module:Class. "
            "[default: cofi-blend, or the method of --from with the best validation score]",
        ),
    ] = None,
    set_arguments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A parameter of the method; repeatable."),
    ] = None,
    result_directory: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="DIR",
            help="Use this result directory's method, parameters, reader options, repeats and "
            "horizon. Other options override them.",
        ),
    ] = None,
    min_rating: MinRatingOption = None,
    read_arguments: ReadOption = None,
    repeats: Annotated[
        bool | None,
        Option(
            "--repeats/--no-repeats",
            help="Whether a user's history items may be recommended. "
            "[default: no, or as in --from]",
        ),
    ] = None,
    horizon: Annotated[
        str | None,
        Option(
            metavar="next|cutoff|DURATION",
            help="What to predict, for data with timestamps: each user's next basket, or a period "
            "after the end of the data, with an inferred duration (cutoff) or one such as 30d. "
            "[default: inferred from the data, or as in --from]",
        ),
    ] = None,
    seed: Annotated[int, Option(help="The seed of all random number generators.")] = 0,
    threads: Annotated[
        int | None,
        Option(
            help="The number of threads. "
            "[default: all usable cores, or 1 if the method's results depend on the number]"
        ),
    ] = None,
    assess: Annotated[
        bool | None,
        Option(
            "--assess/--no-assess",
            help="Whether to fit a second time with part of the data held out, for a hold-out "
            "score. cofi-blend needs no second fit. [default: if the fit takes under 10 s]",
        ),
    ] = None,
) -> None:
    """Train a model on all of a data file, and save it."""
    with open_console() as console:
        param_overrides = parse_assignments(set_arguments, "--set")
        Writer([data_path]).check_writable(output_path, is_model_file)
        run_options = load_run_options(result_directory)
        options = run_options.reader_options | parse_reader_options(read_arguments, min_rating)
        repeats = run_options.repeats if repeats is None else repeats
        events = cofipoints.read(data_path, watcher=console, **options)
        method, params = resolve_method_and_params(
            method, result_directory, param_overrides, console, events, repeats
        )
        cofipoints.fit(
            events,
            method,
            repeats=repeats,
            horizon=horizon or (None if events.pairs.times is None else run_options.horizon),
            seed=seed,
            threads=threads,
            assess=assess,
            watcher=console,
            **params,
        ).save(output_path)
        console.note(f"Saved {output_path}")


@app.command("evaluate")
def evaluate_recommendations(
    recommendations_path: Annotated[
        Path,
        Argument(
            metavar="LISTS", help="Recommendations, with the columns user, item, and rank or score."
        ),
    ],
    train_path: Annotated[
        Path,
        Option("--train", metavar="FILE", help="The interactions that the tool was trained on."),
    ],
    test_path: Annotated[Path, Option("--test", metavar="FILE", help="The held-out interactions.")],
    k: Annotated[
        list[str] | None,
        Option("-k", metavar="N,N", help="Cutoffs, comma-separated or repeated. [default: 5]"),
    ] = None,
    metrics: Annotated[
        str,
        Option(
            metavar="a,b",
            help="Metrics, comma-separated: the defaults, map, mrr, hr, coverage, gini, novelty "
            "and tail-recall.",
        ),
    ] = "precision,recall,f1,ndcg,one-call",
    repeats: Annotated[
        bool,
        Option(
            "--repeats",
            help="Keep each user's training items in LISTS, and allow them in --test.",
        ),
    ] = False,
    min_rating: MinRatingOption = None,
    read_arguments: ReadOption = None,
) -> None:
    """Evaluate any tool's recommendations: metric,value.

    --read and --min-rating apply to --train and --test.
    """
    with open_console() as console:
        timed = None if repeats else False  # only the overlap check uses timestamps
        options = parse_reader_options(read_arguments, min_rating)
        train, test = (
            cofipoints.read(path, timed=timed, watcher=console, **options)
            for path in (train_path, test_path)
        )
        cutoffs: Any = parse_comma_list(",".join(k or ["5"]))  # `evaluate` converts the strings
        metric_means = cofipoints.evaluate(
            recommendations_path,
            train,
            test,
            cutoffs,
            parse_comma_list(metrics) or [],
            repeats=repeats,
            watcher=console,
        )
        typer.echo("metric,value")
        for name, value in metric_means.items():
            typer.echo(f"{name},{value:.6f}")
