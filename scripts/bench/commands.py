"""End-to-end time and peak memory of the CLI commands, and the latency of the Python API."""

import gzip
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

import cofipoints
from cofipoints.datasets.registry import get_data_directory
from cofipoints.report.table import ReportTable
from scripts.bench.fixtures import USER_FRACTION, format_number, load_split, time_call

_TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
WORKING_DIRECTORY = Path(_TEMPORARY_DIRECTORY.name)
_DATA_DIRECTORY = get_data_directory().absolute()

# A child would inherit the peak memory of this large process, so a small launcher starts it.
_LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_RETAIL_READER_OPTIONS = (
    "--read user=CustomerID --read item=StockCode --read time=InvoiceDate --read weight=Quantity "
    "--read skip_missing=true"
)


def measure_python(*arguments, **environment):
    """Return the seconds and the peak memory in GB of a Python process. Linux only."""
    command = [sys.executable, "-S", "-c", _LAUNCHER_SOURCE, sys.executable, *arguments]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has cached bytecode
    process = subprocess.run(
        command, cwd=WORKING_DIRECTORY, env=os.environ | environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(f"{arguments} failed:\n{process.stderr}")
    seconds, kilobytes = map(float, process.stdout.split())
    return seconds, kilobytes * 1024 / 1e9


def measure_cli(command, **environment):
    """Return the seconds and the peak memory in GB of `cofi {command}`."""
    return measure_python("-m", "cofipoints", *command.split(), **environment)


def _measure_row(label, command, measure=measure_cli):
    """Return a command's table row. Below 1.5 s, it is the median of five runs."""
    measurements = [measure(command)]
    if measurements[0][0] < 1.5:
        measurements += [measure(command) for _ in range(4)]
    seconds, peak = median(measurements)
    return [label, f"{seconds:.2f}", f"{peak:.2f}"]


def _copy_leading_lines(source, fraction):
    """Copy the first `fraction` of the lines of `source` to the working directory."""
    opener = gzip.open if source.suffix == ".gz" else open
    with opener(source, "rb") as file:
        lines = file.readlines()
    with opener(WORKING_DIRECTORY / source.name, "wb") as file:
        file.writelines(lines[: round(fraction * len(lines))])


def _measure_commands(title, source, commands):
    """Return the table of `commands`, after a warm-up on a subset that compiles the kernels."""
    _copy_leading_lines(source, min(0.02, USER_FRACTION))
    for command in commands.values():
        measure_cli(command)
    _copy_leading_lines(source, USER_FRACTION)
    rows = [_measure_row(label, command) for label, command in commands.items()]
    return ReportTable(title, ["Command", "Seconds", "Peak GB"], rows)


def _benchmark_ml100k():
    load_split("ml100k")  # downloads the dataset
    fit = "fit u.data --min-rating 4 --out ml100k.npz"
    commands = {
        "cofi --help": "--help",
        "cofi fit": fit,
        "cofi recommend, all users": "recommend ml100k.npz",
        "cofi recommend --user": "recommend ml100k.npz --user 298",
    }
    table = _measure_commands("Commands: ml100k", _DATA_DIRECTORY / "ml100k" / "u.data", commands)
    imports = "import gc; gc.disable(); import numba, pandas, pydantic.types, typer; gc.freeze()"
    table.rows.append(_measure_row("Library imports only", imports, partial(measure_python, "-c")))
    seconds, peak = measure_cli(fit, NUMBA_CACHE_DIR=str(WORKING_DIRECTORY / "empty-cache"))
    table.rows.append(["cofi fit, empty compilation cache", f"{seconds:.2f}", f"{peak:.2f}"])
    return table


def _benchmark_gowalla():
    items = load_split("gowalla")[0].items
    (WORKING_DIRECTORY / "allowed.txt").write_text("\n".join(map(str, items[::100])))
    fit = "fit train.txt --read layout=lists"
    commands = {
        "cofi fit": f"{fit} --out blend.npz",
        "cofi recommend, all users": "recommend blend.npz",
        "cofi recommend --only, 1% of the items": "recommend blend.npz --only allowed.txt",
        "cofi recommend --explain": "recommend blend.npz --explain",
        "cofi recommend --user": "recommend blend.npz --user 1",
        "cofi similar, all items": "similar blend.npz",
        "cofi export": "export blend.npz --out vectors",
        "cofi fit --method cofi-points-ui, 2,000 iterations": (
            f"{fit} --method cofi-points-ui --set iterations=2000 --no-assess --out factors.npz"
        ),
        "cofi recommend, cofi-points-ui, all users": "recommend factors.npz",
        "cofi recommend --user, cofi-points-ui": "recommend factors.npz --user 1",
    }
    source = _DATA_DIRECTORY / "gowalla" / "train.txt"
    return _measure_commands("Commands: gowalla", source, commands)


def _benchmark_python_api():
    """Return the single-user latency of the models that `_benchmark_gowalla` saved."""
    train, rows = load_split("gowalla")[0], []
    users = range(0, len(train.users), len(train.users) // 50)
    histories = [
        pd.DataFrame({"user": "new", "item": train.items[train.pairs.get_row(user)]})
        for user in users
    ]
    for file_name in "blend.npz", "factors.npz":
        load_seconds, model = time_call(cofipoints.load, WORKING_DIRECTORY / file_name)
        known_seconds = [time_call(model.recommend, [train.users[user]])[0] for user in users]
        new_seconds = [time_call(model.recommend, history=history)[0] for history in histories]
        latencies = load_seconds, median(known_seconds), median(new_seconds)
        rows.append([model.method, *(format_number(1e3 * seconds) for seconds in latencies)])
    title = "Python API latency in milliseconds, median over 50 users: gowalla"
    return ReportTable(title, ["Model", "load", "Known user", "New user"], rows)


def _benchmark_online_retail(source):
    titles = pd.read_csv(source, usecols=["StockCode", "Description"], dtype=str)
    titles = titles.dropna().drop_duplicates("StockCode")
    titles.to_csv(WORKING_DIRECTORY / "titles.csv", index=False, header=["item", "title"])
    titles["StockCode"][::2].to_csv(WORKING_DIRECTORY / "in-stock.txt", index=False, header=False)
    commands = {
        "cofi fit --repeats, with timestamps and quantities": (
            f"fit {source.name} {_RETAIL_READER_OPTIONS} --repeats --out retail.npz"
        ),
        "cofi recommend --only --items --explain, to Parquet": (
            "recommend retail.npz --only in-stock.txt --items titles.csv --explain "
            "--out recommendations.parquet"
        ),
    }
    return _measure_commands("Commands: Online Retail", source, commands)


def benchmark_commands():
    """Yield the tables of each dataset. Online Retail is skipped unless it is already present."""
    yield _benchmark_ml100k()
    yield _benchmark_gowalla()
    yield _benchmark_python_api()
    if (source := _DATA_DIRECTORY / "online-retail" / "online-retail.csv.gz").exists():
        yield _benchmark_online_retail(source)
