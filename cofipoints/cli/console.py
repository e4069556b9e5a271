"""Console output and exit codes. Messages and progress go to stderr, and tables to stdout."""

import gc
import logging
import os
import shutil
import signal
import sys
import textwrap
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import typer
lazy from rich import box, progress
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Table
lazy from rich.text import Text

from cofipoints.errors import CofiError, MethodsFailedError, describe_error, extract_user_frames
from cofipoints.progress import Watcher
from cofipoints.report.table import BestCell, ReportTable, SecondBestCell
from cofipoints.utils.escaping import escape_control_characters
lazy from cofipoints.cli.interrupt_watchdog import run_watchdog

_RESUME_MESSAGE = "Finished trials are stored: run the same command, without --fresh, to resume."
_SHOW_CURSOR = "\x1b[?25h\n"  # the progress bar hides it


class ConsoleWatcher(Watcher):
    """Prints messages, progress and tables. `open_console` creates it."""

    def __init__(self, interrupt_message: str, exit_stack: ExitStack) -> None:
        self._interrupt_message, self._exit_stack = interrupt_message, exit_stack
        self._bar: Progress | None = None
        self._has_watchdog = False

    def note(self, text: str) -> None:
        if bar := self._bar:
            bar.console.out(escape_control_characters(text), highlight=False)
        else:
            print(escape_control_characters(text), file=sys.stderr, flush=True)

    def begin(self, label: str, total: float) -> None:
        self.stop_progress()
        self._start_watchdog()
        if not gc.isenabled():
            gc.freeze()  # excludes the objects of the imports from all later collections
            gc.enable()
        if sys.stderr.isatty():
            self._bar = _start_progress_bar(escape_control_characters(label), total)
        else:
            self.note(label)

    def advance(self, amount: float) -> None:
        if bar := self._bar:
            bar.advance(bar.task_ids[0], amount)

    def stop_progress(self) -> None:
        """Remove the progress bar."""
        if self._bar:
            self._bar.stop()
        self._bar = None

    def print_table(self, table: ReportTable) -> None:
        """Print a table, with its title and its notes."""
        self.stop_progress()
        rich_table = Table(
            box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False
        )
        for index, name in enumerate(table.header):
            is_text = index < table.text_column_count
            rich_table.add_column(
                Text(escape_control_characters(name)), justify="left" if is_text else "right"
            )
        for row in table.rows:
            rich_table.add_row(
                *(Text(escape_control_characters(cell), _get_cell_style(cell)) for cell in row)
            )
        rich_console = Console(width=10_000)  # so that no number is truncated
        notes = [Text(_wrap_text(escape_control_characters(note))) for note in table.notes]
        for renderable in (
            "",
            Text(escape_control_characters(table.title), "bold"),
            rich_table,
            *notes,
        ):
            rich_console.print(renderable)

    def _start_watchdog(self) -> None:
        is_supported = os.name == "posix" and threading.current_thread() is threading.main_thread()
        if is_supported and "numba" in sys.modules and not self._has_watchdog:  # kernels may run
            prefix = _SHOW_CURSOR if sys.stderr.isatty() else ""
            self._exit_stack.enter_context(run_watchdog(f"{prefix}{self._interrupt_message}\n"))
            self._has_watchdog = True


def _get_cell_style(cell: str) -> str:
    if isinstance(cell, BestCell):
        return "bold"
    return "underline" if isinstance(cell, SecondBestCell) else ""


def _wrap_text(text: str) -> str:
    if not sys.stdout.isatty():
        return text
    return textwrap.fill(text, shutil.get_terminal_size().columns, break_long_words=False)


def _start_progress_bar(label: str, total: float) -> Progress:
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        "remaining:",
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    bar.add_task(label, total=total or None)
    bar.start()
    return bar


@contextmanager
def _report_compilation(console: ConsoleWatcher) -> Iterator[None]:
    """Print each distinct message of the kernel compiler once."""
    logger, printed_messages = logging.getLogger("cofipoints.kernels.jit"), set()

    def print_once(record: logging.LogRecord) -> bool:
        if record.msg not in printed_messages:
            printed_messages.add(record.msg)
            console.note(record.msg)
        return False

    logger.setLevel(logging.INFO)
    logger.addFilter(print_once)
    try:
        yield
    finally:
        logger.removeFilter(print_once)
        logger.setLevel(logging.NOTSET)


@contextmanager
def open_console(is_resumable: bool = False) -> Iterator[ConsoleWatcher]:
    """Yield the watcher of a command, and map the command's exceptions to exit codes.

    An expected error prints one message and exits with 2, or with 1 for `MethodsFailedError`. An
    exception in a custom method also prints that code's traceback. SIGINT and SIGTERM exit
    immediately, with 128 plus the signal number.

    Args:
        is_resumable: Whether the interrupt message says how to resume.
    """
    interrupt_message = f"Stopped. {_RESUME_MESSAGE}" if is_resumable else "Stopped."
    exit_stack = ExitStack()
    console = ConsoleWatcher(interrupt_message, exit_stack)
    try:
        with exit_stack, _report_compilation(console):
            exit_stack.callback(console.stop_progress)
            yield console
    except KeyboardInterrupt as interrupt:
        console.note(interrupt_message)
        signal_number = signal.SIGTERM if signal.SIGTERM in interrupt.args else signal.SIGINT
        os._exit(128 + signal_number)  # a thread may be inside a long library call
    except BrokenPipeError:
        os._exit(0)  # the consumer closed the pipe, as `| head` does
    except Exception as error:
        if extract_user_frames(error):
            console.note(f"error: {describe_error(error)}")
        elif isinstance(error, CofiError | OSError | MemoryError):
            console.note(f"error: {str(error) or 'out of memory'}")
        else:
            raise
        raise typer.Exit(1 if isinstance(error, MethodsFailedError) else 2) from None
