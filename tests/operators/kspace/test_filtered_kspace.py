"""The noise of k-space that a receiver's filter or a window has quietened in places."""

import numpy as np
import pytest
import torch
from scipy.signal import windows

from mpflow.data.phantom import head_phantom
from mpflow.scans.types import KSpace
from mpflow_operators.kspace.cartesian import Cartesian
from mpflow_operators.kspace.coils.covariance import level_before_filter

NOISE, COLS = 20, 96
HEAD = head_phantom((256, COLS, 1), voxel=1.9)["t2"].data
PLACES = np.arange(COLS) - COLS // 2
LINES = (PLACES % 2 == 0) | (np.abs(PLACES) < 8)


def transform(images):
    shifted = np.fft.ifftshift(images, (1, 2))
    return np.fft.fftshift(np.fft.fft2(shifted, axes=(1, 2), norm="ortho"), (1, 2))


def kspace(rows, coils, change):
    """(coils, rows, cols, 1). The head fills 40% of 256 rows, and 80% of 128."""
    head = HEAD[128 - rows // 2 : 128 + rows // 2]
    across, turns = np.linspace(-1, 1, COLS)[:, None], np.arange(coils)[:, None, None, None]
    images = head * np.exp(0.5 * across * np.sin(2 * turns) + 1j * turns * (1 + across / 2))
    images = images + np.random.default_rng(0).normal(0, NOISE, (*images.shape, 2)) @ [1, 1j]
    if change == "filter":
        gain = np.interp(np.abs(np.linspace(-1, 1, rows)), [0.6, 1], [1, 0.3])
        return transform(images * gain[:, None, None])
    down = windows.tukey(rows, 0.6 * (change in ("rows", "both")))
    along = windows.tukey(COLS, 0.6 * (change in ("columns", "both")))
    return transform(images) * np.outer(down, along)[..., None]


def noise_of(k, lines=LINES, turned=False, **header):
    mask = np.broadcast_to(lines[:, None], k.shape[1:])
    k, mask = (k.swapaxes(1, 2), mask.swapaxes(0, 1)) if turned else (k, mask)
    scan = KSpace(np.ascontiguousarray(k * mask, np.complex64), mask.copy(), **header)
    return Cartesian().explain(scan, torch.device("cpu")).noise


@pytest.mark.parametrize("change", ["filter", "rows", "columns", "both"])
@pytest.mark.parametrize(("rows", "coils"), [(256, 1), (256, 4), (128, 1), (128, 4)])
def test_the_noise_over_the_head_is_found(rows, coils, change):
    assert noise_of(kspace(rows, coils, change)) == pytest.approx(NOISE, rel=0.25)


@pytest.mark.parametrize("change", ["filter", "both"])
def test_with_a_crop_a_turned_readout_or_every_line(change):
    k = kspace(256, 2, change)
    found = [
        noise_of(k, crop=(128, COLS)),
        noise_of(k, turned=True),
        noise_of(k, np.ones(COLS, bool), turned=True),
    ]
    assert found == pytest.approx([NOISE] * 3, rel=0.2)


def test_a_noise_scan_that_passed_the_same_filter_is_raised():
    scanned = np.random.default_rng(1).normal(0, 0.75 * NOISE, (4, 2000, 2)) @ [1, 1j]
    found = noise_of(kspace(256, 4, "filter"), noise=scanned.astype(np.complex64))
    assert found == pytest.approx(NOISE, rel=0.1)


@pytest.mark.parametrize("rows", [256, 128, 64])
def test_no_filter_is_seen_where_there_is_none(rows):
    k = torch.from_numpy(kspace(rows, 1, None)[..., 0] * LINES)
    assert level_before_filter(k, torch.from_numpy(LINES).expand(k.shape)) is None
