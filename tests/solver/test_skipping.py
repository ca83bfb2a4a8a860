"""Skipping air, and cutting large slices into windows, must not change the result."""

import numpy as np
import pytest
import torch

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.types import Image
from mpflow.solver import solve, tiles, windows
from mpflow.solver.air import signal_cells

THICK = np.diag([1, 1, 4, 1.0])


def head_in_air(shading=1.0):
    head = head_phantom((56, 64, 24), voxel=3.2)["t2"].data
    head = head * np.geomspace(1, 1 / shading, 64, dtype=np.float32)[:, None]
    return np.pad(head, ((40, 0), (0, 40), (0, 0))).reshape(96, 104, 6, 4).mean(3)


@pytest.mark.parametrize("recipe", ["default", "zero-shot"])
@pytest.mark.parametrize(("noise", "shading", "magnitude"), [(8, 30, 0), (8, 1, 1), (90, 10, 1)])
def test_skipping_air_changes_less_than_the_noise(recipe, noise, shading, magnitude, monkeypatch):
    parts = np.random.default_rng(0).normal(0, noise, (2, 96, 104, 6))
    data = head_in_air(shading) + parts[0]
    scan = Image((np.hypot(data, parts[1]) if magnitude else data).astype(np.float32), THICK)
    monkeypatch.setattr(solve, "batch_pixels", lambda device: 20_000)  # some slabs are all air
    settings = {"views": 1, "sampler": {"steps": 3}}
    skipped = mpflow.reconstruct(scan, recipe=recipe, settings=settings).data
    monkeypatch.setattr(tiles, "signal_cells", lambda *given: signal_cells(*given) | True)
    whole = mpflow.reconstruct(scan, recipe=recipe, settings=settings).data
    local = torch.nn.functional.avg_pool3d(torch.tensor(skipped - whole)[None], 8)
    assert local.abs().max() < 0.75 * noise


@pytest.mark.parametrize("phase", [1, 1j])
def test_tissue_fainter_than_the_noise_is_not_air(phase, generator):
    slices = 0.01 * torch.randn(2, 96, 96, generator=generator)
    slices[0, 24:72, 24:72] += 0.007
    cells = signal_cells(slices * phase, 0.01)
    assert cells[0, 4:8, 4:8].all()
    assert not cells[1].any()


@pytest.mark.parametrize("task", ["sr4", "kspace4"])
def test_windows_of_a_large_slice_join_without_a_seam(task, monkeypatch):
    head = head_phantom((160, 184, 1))
    scan = mpflow.simulate(head["t2"], recipe=task).scan
    whole = mpflow.reconstruct(scan, head["t1"], settings={"views": 3})
    monkeypatch.setattr(windows, "_LARGE", 100 * 100)
    monkeypatch.setattr(windows, "_SIDE", 96)
    parts = mpflow.reconstruct(scan, head["t1"], settings={"views": 3})
    difference = np.abs(parts.data - whole.data) / whole.inferred["noise"]
    assert 0 < np.sqrt(np.mean(difference**2)) < 0.3
    assert np.quantile(difference, 0.999) < 2
