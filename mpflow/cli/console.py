"""Progress bars and tables. Users' text is never read as markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from mpflow.text import describe

_LOG_SECONDS = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal; in a log, a line now and then."""
    console = Console(stderr=True, markup=False)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn()
    counts = bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    with bars.Progress(
        *columns, *counts, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, logged = bar.add_task("", total=None), time.monotonic()

        def update(what: str, done: int, total: int) -> None:
            nonlocal logged
            bar.update(task, description=what, completed=done, total=total)
            if bar.disable and time.monotonic() - logged > _LOG_SECONDS:
                console.print(f"{what}: {done}/{total}", highlight=False)
                logged = time.monotonic()

        yield update


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(describe, row))
    Console(markup=False, highlight=False, emoji=False).print(table)
