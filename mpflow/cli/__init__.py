"""The command line: flags to a recipe to a job. Commands import torch only once they run."""

import atexit
import gc
import io
import sys
from importlib.metadata import version

from cyclopts import App

from mpflow.cli import cohort, demo, evaluate, listing, reconstruct, report, simulate, train, visit
from mpflow.errors import MpflowError

app = App(
    name="mpflow",
    help="Sharp brain MRI from a coarse or undersampled scan, guided by a second contrast.",
    version=lambda: version("mpflow-mri"),
)
app.command(visit.visit)
app.command(reconstruct.reconstruct)
app.command(demo.demo)
app.command(simulate.simulate)
app.command(evaluate.evaluate)
app.command(report.report)
app.command(cohort.cohort)
app.command(train.train)
app.command(listing.plugins)
app.command(listing.recipes)


def main() -> None:
    # Importing torch makes many lasting objects. Searching them for garbage, then and again at
    # exit, takes a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A file name need not be valid text, and a terminal may lack a character such as "×".
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(sys.argv[1:])
    except MpflowError as error:
        sys.exit(f"mpflow: {error}")
