"""The commands `run`, `tune`, `split`, `check`, `report` and `methods`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cofipoints.cli.options import parse_comma_list
lazy from cofipoints.api import experiments
lazy from cofipoints.api.reports import write_report
lazy from cofipoints.api.split_export import write_splits
lazy from cofipoints.cli import tables
lazy from cofipoints.cli.console import open_console
lazy from cofipoints.experiment.execution.experiment_runner import get_result_directories
lazy from cofipoints.report.regression_check import compare_results

app = typer.Typer()

ConfigArgument = Annotated[
    str,
    Argument(
        metavar="CONFIG",
        help="A YAML file, or the name of a bundled config such as ml100k or demo.",
    ),
]
MethodsOption = Annotated[
    str | None, Option(metavar="a,b", help="Only these methods, comma-separated. [default: all]")
]
DataDirectoryOption = Annotated[
    Path | None,
    Option(
        "--data-dir",
        metavar="DIR",
        help="The directory of the named data sets. [default: COFI_DATA, or the user's cache]",
    ),
]

_DEFAULT_TOLERANCE = 0.004  # about three times the largest difference measured between CPU types


def _add_experiment_command(name: str, help_text: str) -> None:
    """Register `run` or `tune`, which have the same options."""

    @app.command(name, help=help_text)
    def run_experiment(
        config: ConfigArgument,
        output_directory: Annotated[
            Path | None,
            Option(
                "--out",
                metavar="DIR",
                help="The result directory. [default: results/<config name>]",
            ),
        ] = None,
        methods: MethodsOption = None,
        jobs: Annotated[
            int | None,
            Option(
                min=1,
                max=1024,
                metavar="N",
                help="The number of parallel trials. [default: the number of usable cores]",
            ),
        ] = None,
        data_directory: DataDirectoryOption = None,
        cluster: Annotated[
            str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask scheduler.")
        ] = None,
        fresh: Annotated[
            bool, Option("--fresh", help="Ignore stored trials and search results.")
        ] = False,
        reuse: Annotated[
            Path | None,
            Option(metavar="DIR", help="Also reuse the trials of the result directories in DIR."),
        ] = None,
        dry_run: Annotated[
            bool,
            Option(
                "--dry-run", help="Print the planned trials and their estimated time, and exit."
            ),
        ] = False,
    ) -> None:
        with open_console(is_resumable=True) as console:
            method_names, is_run = parse_comma_list(methods), name == "run"
            options = {
                "out": output_directory,
                "methods": method_names,
                "jobs": jobs,
                "data_dir": data_directory,
                "cluster": cluster,
                "fresh": fresh,
                "reuse": reuse,
                "watcher": console,
            }
            if dry_run:
                planned_trials = experiments.dry_run(config, is_run, **options)
                console.print_table(tables.build_dry_run_table(planned_trials, jobs))
                return
            by_directory = get_result_directories(config, output_directory)
            build_tables = (
                tables.build_run_tables
                if is_run
                else partial(tables.build_search_tables, by_directory, method_names)
            )
            with tables.print_tables_on_exit(console, build_tables, list(by_directory)):
                (experiments.run if is_run else experiments.tune)(config, **options)


_add_experiment_command("run", "Tune where needed, train, and evaluate on the test split.")
_add_experiment_command("tune", "Search hyperparameters on the validation split.")


@app.command("split")
def export_splits(
    config: ConfigArgument,
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="The output directory.")],
    data_directory: DataDirectoryOption = None,
) -> None:
    """Write a config's splits as copy1-train, copy1-test and so on."""
    with open_console() as console:
        write_splits(config, output_directory, data_directory, console)


@app.command("check")
def check_results(
    actual_directory: Annotated[
        Path, Argument(metavar="DIR", help="The result directory to check.")
    ],
    expected_directory: Annotated[
        Path,
        Option("--against", metavar="DIR", help="The result directory with the expected means."),
    ],
    tolerance: Annotated[
        float, Option(min=0, max=1, help="The largest allowed absolute difference of a mean.")
    ] = _DEFAULT_TOLERANCE,
    methods: MethodsOption = None,
) -> None:
    """Compare the metric means of two result directories.

    Exit with status 1 if a mean is missing, or differs by more than the tolerance.
    """
    with open_console() as console:
        comparison = compare_results(
            actual_directory, expected_directory, tolerance, parse_comma_list(methods)
        )
        if comparison["exceeds_tolerance"].any():
            console.print_table(tables.build_mismatch_table(comparison, tolerance))
            raise typer.Exit(1)
        max_difference = (comparison["actual"] - comparison["expected"]).abs().max()
        typer.echo(
            f"All {len(comparison)} cells are within {tolerance:g}; "
            f"the largest difference is {max_difference:.6f}."
        )


@app.command("report")
def generate_report(
    directories: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Result directories, or directories that contain them."),
    ],
    output_directory: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="DIR",
            help="The output directory. Without it, each result directory's own tables are "
            "regenerated too. [default: report/, inside a single DIR or beside the first]",
        ),
    ] = None,
) -> None:
    """Write tables, plots and an HTML page from stored results."""
    with open_console() as console:
        console.note(f"Wrote {write_report(directories, output_directory)}")


@app.command("methods")
def list_methods(
    method: Annotated[str | None, Argument(help="Describe this method's parameters.")] = None,
) -> None:
    """List the methods with their parameters and defaults."""
    with open_console() as console:
        console.print_table(
            tables.build_parameter_table(method) if method else tables.build_method_table()
        )
