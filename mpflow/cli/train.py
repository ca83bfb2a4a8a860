"""`mpflow train`."""

from pathlib import Path

import mpflow
from mpflow.cli.console import print_table, progress_bar
from mpflow.cli.options import Changes, Device, Output, RecipeName, Threads
from mpflow.threads import limit_threads


def train(
    trainer: str,
    folders: list[Path],
    /,
    *,
    output: Output,
    recipe: RecipeName = None,
    changes: Changes = (),
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Train weights on BIDS folders. The same command goes on after an interruption.

    Parameters
    ----------
    trainer
        prior, pamri, or a plugin's trainer.
    folders
        BIDS datasets.
    output
        A folder for the weights and checkpoints.
    """
    limit_threads(threads)
    with progress_bar() as progress:
        figures = mpflow.train(
            trainer,
            folders,
            output,
            recipe=recipe,
            settings=changes,
            device=device,
            progress=progress,
        )
    print_table(["figure", "value"], figures.items())
