"""Writes `stored/`. Run it with release 0.1.0 installed, as README.md says."""

import gzip
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.numpy import save_file

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.types import Image
from mpflow.scans.write import write_image
from mpflow.training import loop

STORED = Path(__file__).resolve().with_name("stored")
PRIOR = [
    "trainer.widths=[3,3,3]",
    "trainer.flow={crops=2, size=[32,32], schedule={steps=20, rate=0.02}}",
    "trainer.unrolled={pixels=1024, schedule={steps=10, rate=0.02}}",
    'trainer.unrolled.tasks=[{operator={name="blur"}, sizes=[[32,32]], steps=2}]',
]
PAMRI = ["trainer.width=1", "trainer.crops=2", "trainer.schedule.steps=4"]
KNOWN = [
    'operator={name="super-resolution", factors=[2,2,1], profile="gaussian"}',
    *("noise=10", "scale=1000", "register=false", "views=1", "prior.weights=./"),
]
RUNS = {
    "unrolled": [],
    "flow": ["prior.stage=flow"],
    **{
        name: [f"guidance={name}", "guidance.weights=./", "sampler.guidance_weight=0.3"]
        for name in ("pamri", "dense-pamri")
    },
}


def write_dataset(root):
    for seed in (1, 2):
        head, anat = head_phantom((80, 80, 12), seed=seed), root / f"sub-{seed}" / "anat"
        anat.mkdir(parents=True)
        for contrast, suffix in {"t1": "T1w", "t2": "T2w"}.items():
            image = head[contrast]
            write_image(anat / f"sub-{seed}_{suffix}.nii", image.data, image.affine)
    return root


def scan_and_guide(images):
    coarse = np.array([[2, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 1, 0], [0, 0, 0, 1]])
    return Image(images["scan"].astype("f4"), coarse), Image(
        images["guide"].astype("f4"), np.eye(4)
    )


def train_dense(data, output, progress):
    options = {"recipe": "train-pamri-dense", "settings": PAMRI, "progress": progress}
    mpflow.train("pamri", data, output, **options)


def interrupt(what, done, total):
    if "loss" in what and done == 3:
        raise KeyboardInterrupt


def write_weights(data, scratch):
    mpflow.train("prior", data, scratch / "prior", settings=PRIOR)
    mpflow.train("pamri", data, scratch / "patch", settings=PAMRI)
    train_dense(data, scratch / "dense", lambda *_: None)
    for name in ("flow", "unrolled", "pamri", "dense-pamri"):
        [path] = scratch.glob(f"*/{name}.safetensors")
        shutil.copy(path, STORED)
    # Guidance never runs the decoders, which are most of this file. As zeros they compress.
    from mpflow.numerics.weights import load_tensors, save_tensors

    tensors, design = load_tensors(path := STORED / "pamri.safetensors", "pamri")
    kept = {name: value * ("decode" not in name) + 0 for name, value in tensors.items()}
    save_tensors(path, "pamri", kept, design)
    loop._CHECKPOINT_SECONDS = 0
    with suppress(KeyboardInterrupt):
        train_dense(data, STORED / "interrupted", interrupt)


def write_results(scratch):
    head = head_phantom((48, 48, 1))
    scan = mpflow.simulate(head["t2"], recipe="sr4", settings=KNOWN[:1]).scan
    images = {"scan": scan.data.astype("f2"), "guide": head["t1"].data.astype("f2")}
    for name, settings in RUNS.items():
        flags = {"contrast": "t2", "aux_contrast": "t1", "settings": KNOWN + settings}
        result = mpflow.reconstruct(*scan_and_guide(images), scratch / f"{name}.nii", **flags)
        images[name] = result.data.astype("f2")
        shutil.copy(scratch / f"{name}.mpflow.json", STORED)
    save_file({k: np.ascontiguousarray(v) for k, v in images.items()}, "images.safetensors")


if __name__ == "__main__":
    shutil.rmtree(STORED, ignore_errors=True)
    STORED.mkdir()
    os.chdir(STORED)
    with TemporaryDirectory() as folder:
        write_weights(write_dataset(Path(folder, "data")), Path(folder))
        write_results(Path(folder))
    patch = Path("pamri.safetensors")
    Path("pamri.safetensors.gz").write_bytes(gzip.compress(patch.read_bytes(), mtime=0))
    patch.unlink()
    for name in ("default", "paper"):
        command = [sys.executable, "-c", "from mpflow.cli import main; main()", "recipes", name]
        Path(f"{name}.toml").write_bytes(subprocess.check_output(command))
