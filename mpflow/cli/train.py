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

    To use several processes or machines, start it with `torchrun --no-python`.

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
    from mpflow.training.processes import is_leader, process_group

    with process_group(device) as own_device, progress_bar() as progress:
        figures = mpflow.train(
            trainer,
            folders,
            output,
            recipe=recipe,
            settings=changes,
            device=own_device,
            progress=progress,
        )
        leads = is_leader()
    if leads:
        print_table(["figure", "value"], figures.items())
