"""The contract of a trainer."""

import json
import math
from pathlib import Path
from tempfile import TemporaryDirectory

from mpflow.data.phantom import head_phantom
from mpflow.numerics.device import choose_device
from mpflow.protocols import Trainer, TrainingJob
from mpflow.scans.write import write_image
from mpflow.testing.promises import Device, expect


def _write_dataset(root: Path) -> None:
    for seed in (1, 2):
        head, anat = head_phantom((80, 80, 12), seed=seed), root / f"sub-{seed}" / "anat"
        anat.mkdir(parents=True)
        for contrast, suffix in {"t1": "T1w", "t2": "T2w", "flair": "FLAIR"}.items():
            image = head[contrast]
            write_image(anat / f"sub-{seed}_{suffix}.nii", image.data, image.affine)
    description = {"Name": "phantoms", "BIDSVersion": "1.10.0"}
    (root / "dataset_description.json").write_text(json.dumps(description))


def _files(folder: Path) -> dict[Path, bytes]:
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def check_trainer(trainer: Trainer, device: Device = "cpu") -> None:
    """On two phantom heads, it writes weights that repeat from a seed. Give it only a few steps."""
    with TemporaryDirectory() as scratch:
        data, first, second = (Path(scratch, name) for name in ("data", "first", "second"))
        _write_dataset(data)
        dataset, device = _files(data), choose_device(device)
        figures = trainer.train(TrainingJob((data,), first, device))
        expect(all(map(math.isfinite, figures.values())), "its figures must be finite")
        expect(_files(data) == dataset, "it must leave the dataset as it is")
        expect(written := _files(first), "it must write into job.output, which may not exist yet")
        trainer.train(TrainingJob((data,), second, device))
        repeats = _files(second) == written or device.type != "cpu"  # a GPU adds up in any order
        expect(repeats, "all randomness must come from job.seed")
        trainer.train(TrainingJob((data,), first, device))
        expect(_files(first) == written, "running a finished job again must change nothing")
