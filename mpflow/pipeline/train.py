"""Running a trainer."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from mpflow.errors import MpflowError
from mpflow.pipeline.failures import explaining_failures
from mpflow.protocols import Progress, TrainingJob, silent
from mpflow.recipe import RecipeSource, Settings, load_recipe
from mpflow.registry import registry
from mpflow.training.processes import is_leader, process_group
from mpflow.training.record import claim_folder


@explaining_failures
def train(
    trainer: str,
    folders: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    recipe: RecipeSource | None = None,
    settings: Settings = (),
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Mapping[str, float]:
    """Train on BIDS folders, going on from any checkpoints in `output`. Returns its figures.

    The recipe is `train-<trainer>` unless another is given. Under torchrun, the processes share
    the work, and only the first reports progress.
    """
    kind = registry().find("trainer", trainer)
    chosen = load_recipe(recipe or f"train-{trainer}", settings)
    if chosen.trainer is None or type(chosen.trainer) is not kind:
        raise MpflowError(f"the recipe '{recipe}' does not set up the trainer '{trainer}'")
    datasets = tuple(map(Path, [folders] if isinstance(folders, str | Path) else folders))
    with process_group(device) as own_device:
        reporter = progress if is_leader() else silent
        job = TrainingJob(datasets, Path(output), own_device, chosen.seed, reporter)
        claim_folder(job, chosen)
        return chosen.trainer.train(job)
