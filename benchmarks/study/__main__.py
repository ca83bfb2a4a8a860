"""`python -m benchmarks.study`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from mpflow.cli.console import progress_bar
from mpflow.cli.options import Device, Output
from mpflow.errors import MpflowError

PLAN = Path(__file__).with_name("plan.toml")
Flag = Annotated[bool, Parameter(negative=())]

app = App(name="python -m benchmarks.study", version_flags=())


@app.default
def study(
    bids: Path,
    /,
    *,
    train: Path | None = None,
    output: Output = Path("runs/study"),
    docs: Path = Path("docs/study"),
    slices: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1,
    arms: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())] = (),
    all_tasks: Flag = False,
    again: Flag = False,
    plan: Path = PLAN,
    device: Device = None,
) -> None:
    """Rerun the paper's comparisons. Only what is not yet in the cache is computed.

    Parameters
    ----------
    bids
        The subjects to evaluate: registered scans, with labels in derivatives/lesions.
    train
        Other subjects, to train the segmenter on. By default the folder "train" beside BIDS.
    output
        The cache, which holds reconstructions of the subjects' scans.
    docs
        Where the tables and plots go.
    slices
        How many slices of each subject to take, through the lesion.
    arms
        Compute only these arms. The tables still show all that is in the cache.
    all_tasks
        Run every arm on every task, the costly ones too.
    again
        First discard the chosen arms' results, as is needed after a change to their code.
    plan
        The tasks, arms, metrics and claims.
    """
    from benchmarks.study.plan import load_plan
    from benchmarks.study.run import Study, compute, publish
    from mpflow.numerics.device import choose_device
    from mpflow.protocols import TrainingJob

    train = train or bids.resolve().parent / "train"
    if not train.is_dir():
        raise MpflowError(f"{train}: no such folder; name the segmenter's subjects with --train")
    with progress_bar() as progress:
        job = TrainingJob((train,), output, choose_device(device), progress=progress)
        prepared = Study.prepare(load_plan(plan), bids, slices, job)
        cells = prepared.planned(arms, all_tasks)
        for cell in cells if again else ():
            cell.forget()
        cells = [cell for cell in cells if cell.stored() is None]
        counts = ", ".join(f"{arm} ({n})" for arm, n in Counter(c.arm for c in cells).items())
        print(f"to compute: {counts or 'nothing'}", flush=True)
        failures = compute(cells, progress)
    if (results := prepared.results()).figures:
        publish(results, docs)
        missing = sum(cell.stored() is None for cell in prepared.planned())
        print(f"{docs / 'results.md'}: written; {missing} planned cells are missing")
    if failures:
        raise MpflowError("\n".join(failures))


if __name__ == "__main__":
    try:
        app()
    except MpflowError as error:
        sys.exit(f"study: {error}")
