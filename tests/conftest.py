"""Fixtures that several folders of tests share. Every scan here is a phantom."""

import sys

import pytest
import torch

from mpflow.data.phantom import head_phantom
from mpflow.registry import registry
from mpflow.scans.write import write_image


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a distribution out as pip would, ahead of all others."""

    def add(name, source):
        info = tmp_path / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[mpflow]\n{name} = {name}\n")
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        registry.cache_clear()

    yield add
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)
    registry.cache_clear()


@pytest.fixture(scope="session")
def slab():
    """Six axial slices of a head, at 1 mm."""
    return head_phantom((168, 200, 6))


@pytest.fixture(scope="session")
def block():
    """The middle of a head, at 1 mm: all tissue, and quick to reconstruct."""
    return head_phantom((64, 72, 40))


@pytest.fixture(scope="session")
def bids(tmp_path_factory):
    """A BIDS dataset of three registered subjects, with lesion labels. Copy it to change it."""
    root = tmp_path_factory.mktemp("bids")
    (root / "dataset_description.json").write_text('{"Name": "phantoms", "BIDSVersion": "1.9.0"}')
    for seed in (1, 2, 3):
        head, name = head_phantom((80, 80, 20), seed=seed), f"sub-{seed:02}"
        anat, labels = root / name / "anat", root / "derivatives/lesions" / name / "anat"
        anat.mkdir(parents=True)
        labels.mkdir(parents=True)
        for contrast, suffix in {"t1": "T1w", "t2": "T2w", "flair": "FLAIR"}.items():
            image = head[contrast]
            write_image(anat / f"{name}_{suffix}.nii.gz", image.data, image.affine)
        write_image(labels / f"{name}_dseg.nii.gz", head.lesion, image.affine)
    return root
