"""Which run an output folder's checkpoints belong to."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from mpflow.data.folders import dataset_files
from mpflow.errors import MpflowError
from mpflow.protocols import TrainingJob
from mpflow.recipe import Recipe, to_table
from mpflow.registry import class_name
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.training.processes import is_leader, wait_for_all

FORMAT = 1


def _describe(job: TrainingJob, recipe: Recipe) -> str:
    """Scans are known by name and size, so a dataset may move between two runs."""
    scans = {
        f"{index}/{path.name}": path.stat().st_size if path.exists() else None
        for index, folder in enumerate(job.folders, 1)
        for path in dataset_files(folder)
    }
    trainer = to_table(recipe)["trainer"]
    run = {"format": FORMAT, "trainer": trainer, "seed": job.seed, "scans": scans}
    return json.dumps(run, indent=2, default=lambda part: class_name(type(part))) + "\n"


def _is_default(part: Any, field: Any) -> bool:
    default = field.default
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        default = default.factory(part) if default.takes_self else default.factory()
    return bool(getattr(part, field.name) == default)


def _add_later_settings(old: Any, new: Any, part: Any) -> None:
    """A setting that the stored table lacks, and that is at its default, changes nothing."""
    if isinstance(old, list) and isinstance(new, list):
        for entry in zip(old, new, part, strict=False):
            _add_later_settings(*entry)
    elif isinstance(old, dict) and isinstance(new, dict) and attrs.has(type(part)):
        for field in (field for field in attrs.fields(type(part)) if field.name in new):
            if field.name in old:
                _add_later_settings(old[field.name], new[field.name], getattr(part, field.name))
            elif _is_default(part, field):
                old[field.name] = new[field.name]


def _differences(old: Any, new: Any, keys: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*keys, key))
    elif old != new:
        yield ".".join(keys)


def claim_folder(job: TrainingJob, recipe: Recipe) -> None:
    """Note this run in its output folder. Another run's checkpoints would pass for its own."""
    record, run = job.output / "training.json", _describe(job, recipe)
    check_outputs([record])
    if any("\ud800" <= character <= "\udfff" for character in str(job.output)):
        # safetensors could not open the checkpoints again.
        raise MpflowError(f"{job.output}: its name is not valid UTF-8; choose another folder")
    in_a_package = (job.output.resolve().parent / "__init__.py").exists()
    if in_a_package and not record.exists() and any(job.output.glob("*.safetensors")):
        raise MpflowError(f"{job.output}: it holds installed weights; choose another folder")
    if record.exists() and any(path != record for path in job.output.iterdir()):
        try:
            old, new = json.loads(record.read_bytes()), json.loads(run)
        except (OSError, ValueError) as error:
            raise MpflowError(f"{record}: cannot be read: {error}") from error
        if isinstance(old, dict):
            _add_later_settings(old.get("trainer"), new["trainer"], recipe.trainer)
        if changed := list(_differences(old, new)):
            raise MpflowError(
                f"{job.output}: it holds a run that differs in {', '.join(changed[:3])}. Choose "
                f"another folder, or delete {record.name} there to go on from its checkpoints"
            )
    wait_for_all()  # each process must judge the folder as it was
    if is_leader():
        with atomic(record) as [draft]:
            draft.write_text(run, encoding="utf-8")
