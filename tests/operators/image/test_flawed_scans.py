"""Interleaved passes and blank slices, planted in a phantom whose truth is known."""

import json

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.types import Image
from mpflow_operators.image.flaws import repair
from mpflow_operators.image.super_resolution import SuperResolution

NOISE, PIXEL, FACTOR = 0.01, 2.0, 2
SPACING = np.array([PIXEL, PIXEL, PIXEL * FACTOR])
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def head():
    """A whole head in 2 mm voxels, with air above and below it."""
    data = head_phantom((88, 104, 88), PIXEL)["t2"].data
    return data / np.quantile(data, 0.995)


def sliced(volume, offsets=(0,)):
    count = volume.shape[2] // FACTOR
    centres = (np.arange(count) + np.resize(offsets, count) + 0.5) * FACTOR - 0.5
    rows = 0.5 ** (2 * (np.arange(volume.shape[2]) - centres[:, None]) / FACTOR) ** 2
    return volume @ (rows / rows.sum(1, keepdims=True)).T


def noisy(slices, level=NOISE):
    noise = np.random.default_rng(0).normal(0, level, (2, *slices.shape))
    return np.hypot(slices + noise[0], noise[1]).astype(np.float32)


def explained(data, spacing=SPACING, **settings):
    scan = Image(data.astype(np.float32), np.diag([*spacing, 1]))
    return SuperResolution(voxel=PIXEL, **settings).explain(scan, CPU)


def rms(values):
    return float(np.sqrt(np.mean(np.square(np.asarray(values)))))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("level", [0, 0.05])
def test_a_clean_scan_is_untouched(head, axis, level):
    data = noisy(sliced(np.moveaxis(head, axis, 2)), level)
    repaired = repair(data, 2, SPACING, level)
    assert repaired.data is data
    assert repaired.usable.all()
    assert not (repaired.offsets.any() or repaired.findings or repaired.summary)


def test_one_dim_slice_is_no_pass(head):
    data = noisy(sliced(head))
    data[..., 20] *= 0.6
    assert not repair(data, 2, SPACING, NOISE).findings


@pytest.mark.parametrize("gains", [(0.985, 1.015), (1.2, 0.8), (1.0, 0.95, 1.05)])
@pytest.mark.parametrize("axis", [0, 2])
def test_gains_are_evened_out(head, gains, axis):
    clean = sliced(head)
    data = np.moveaxis(noisy(clean * np.resize(gains, clean.shape[2])), 2, axis)
    repaired = repair(data, axis, np.roll(SPACING, axis - 2), NOISE)
    assert repaired.findings["passes"]["gain"] == pytest.approx(gains, abs=0.004)
    assert rms((np.moveaxis(repaired.data, axis, 2) - clean)[clean > 0.2]) < 1.1 * NOISE


def test_motion_within_the_slices_is_undone(head):
    clean = sliced(head[:, :, 24:64])
    data = clean.copy()
    for at in range(clean.shape[2]):
        sign = (-1) ** at
        turned = ndimage.rotate(clean[..., at], 1.5 * sign, reshape=False, order=5)
        data[..., at] = ndimage.shift(turned, (sign, -0.4 * sign), order=5)
    repaired = repair(noisy(data), 2, SPACING, NOISE)
    found = json.loads(json.dumps(repaired.findings))["passes"]
    assert found["shift_mm"][0] == pytest.approx([2, -0.8], abs=0.1)
    assert found["turn_degrees"] == pytest.approx([1.5, -1.5], abs=0.1)
    assert rms((repaired.data - clean)[clean > 0.2]) < rms((data - clean)[clean > 0.2]) / 5
    assert repaired.data.min() >= 0


def test_a_shift_across_the_slices_moves_the_profile(head):
    data = noisy(sliced(head, (0.2, -0.2)))
    on, off = (explained(data, profile="gaussian", repair=state) for state in (True, False))
    assert on.findings["passes"]["across_mm"] == pytest.approx([0.8, -0.8], abs=0.15)
    assert "passes" not in off.findings
    truth = torch.from_numpy(head)
    misfits = [rms(m.operator.forward(truth) - m.measurement) for m in (on, off)]
    errors = [rms(m.operator.interpolate(m.measurement) - truth) for m in (on, off)]
    assert misfits[0] < misfits[1] / 2
    assert errors[0] < errors[1]


@pytest.mark.parametrize("blanks", [[7], [3, 4, 9], [0], [18, 19]])
@pytest.mark.parametrize("kind", ["zero", "noise", "zero, after an offset"])
def test_blank_slices_are_no_measurements(head, blanks, kind):
    truth = head[:, :, 24:64]
    held, offset = ~np.isin(np.arange(20), blanks), 0.5 * ("offset" in kind)
    clean = noisy(sliced(truth)) + offset
    data = noisy(sliced(truth) * held) if kind == "noise" else clean * held
    measured, unspoilt = (explained(d, profile="gaussian") for d in (data, clean))
    assert measured.findings["blank_slices"] == blanks
    assert measured.operator.sampled.ravel().tolist() == held.tolist()
    assert measured.noise == pytest.approx(unspoilt.noise, rel=0.1)
    assert measured.offset == pytest.approx(unspoilt.offset, abs=NOISE)
    residual = measured.operator.forward(torch.from_numpy(truth)) - measured.measurement
    assert not residual[..., blanks].any()
    assert rms(residual) < 2 * NOISE
    shown = measured.operator.interpolate(measured.measurement).numpy()
    assert shown.mean((0, 1)) == pytest.approx(truth.mean((0, 1)), rel=0.2)


def test_air_beyond_a_lost_slice_is_left_alone(head):
    data = noisy(np.pad(sliced(head[:, :, 24:64]), ((0, 0), (0, 0), (0, 3))))
    data[..., 19] = 0
    assert repair(data, 2, SPACING, NOISE).findings == {"blank_slices": [19]}


def test_no_tissue_is_made_up_far_from_what_was_measured(head):
    data = np.pad(noisy(sliced(head[:, :, 24:64])), ((0, 0), (0, 0), (0, 6)))
    assert repair(data, 2, SPACING, NOISE).data[..., -4:].max() < NOISE


def test_equal_voxel_sizes_leave_the_slice_axis_open(head):
    data = noisy(head[::2, ::2, ::2])
    data[20] = 0
    assert explained(data, (4, 4, 4)).operator.sampled.shape == (44, 1, 1)


def test_a_slice_of_nan_does_not_spoil_the_result():
    truth = head_phantom((24, 32, 40))["t2"].data
    data = noisy(sliced(truth), NOISE * truth.max())
    data[..., 9] = np.nan
    scan = nib.Nifti1Image(data, np.diag([1, 1, FACTOR, 1.0]))
    on, off = (
        mpflow.reconstruct(scan, contrast="t2", settings=[f"operator.repair={state}"])
        for state in ("true", "false")
    )
    assert "slice 9 (counting from 0) is blank" in on.inferred["summary"]
    assert rms(on.data - truth) < rms(off.data - truth) / 2
    assert on.misfit < 1.5
