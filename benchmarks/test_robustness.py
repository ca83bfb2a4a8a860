"""Noise, factor, profile and contrasts in every combination, with no settings.

The forward models and the interpolations are written here, apart from mpflow's own.
"""

from itertools import product

import nibabel as nib
import numpy as np
import pytest
from scipy import fft, ndimage

import mpflow
from mpflow.data.bids import find_visits
from mpflow.errors import MpflowError

CONTRASTS = {"t1": "T1w", "t2": "T2w", "flair": "FLAIR"}
NOISES, FACTORS, PROFILES = (0, 0.01, 0.05, 0.1), (2, 3.3, 6), ("gaussian", "box", "sinc")
# A block's shape and its coarse axes: thick slices, and coarse pixels. Each factor divides 132.
BLOCKS = (((96, 6, 132), (2,)), ((132, 132, 4), (0, 1)))


def fourier_resample(lines, size):
    """The last axis with its k-space cropped or padded, over the same field of view."""
    old = lines.shape[-1]
    kept = fft.fftfreq(min(old, size), 1 / min(old, size)).round().astype(int)
    centring = np.exp(1j * np.pi * kept * (1 / size - 1 / old))
    spectrum = np.zeros((*lines.shape[:-1], size), complex)
    spectrum[..., kept] = fft.fft(lines, norm="forward")[..., kept] * centring
    return fft.ifft(spectrum, norm="forward")


def coarsen(lines, factor, profile):
    size = round(lines.shape[-1] / factor)
    if profile == "sinc":
        return fourier_resample(lines, size)
    if profile == "box":
        return lines.repeat(10, -1).reshape(*lines.shape[:-1], size, -1).mean(-1)
    distance = np.arange(lines.shape[-1])[:, None] + 0.5 - (np.arange(size) + 0.5) * factor
    weights = 0.5 ** ((2 * distance / factor) ** 2)
    return lines @ (weights / weights.sum(0))


def along(axes, volume, function, *arguments):
    for axis in axes:
        volume = function(volume.swapaxes(axis, -1), *arguments).swapaxes(axis, -1)
    return volume


def blocks_of(visit):
    """From the middle of a head, with each contrast's 99.5th percentile at 1."""
    images = {}
    for contrast in CONTRASTS:
        image = nib.as_closest_canonical(nib.load(visit.scans[contrast][0])).get_fdata(dtype="f4")
        images[contrast] = image / np.percentile(image[image > 0][::7], 99.5)
    brain = np.all([image > 0 for image in images.values()], 0)
    middle = np.argwhere(brain[::4, ::4, ::4]).mean(0) * 4
    for shape, axes in BLOCKS:
        corner = (middle - np.divide(shape, 2)).astype(int).clip(0, np.subtract(brain.shape, shape))
        box = tuple(map(slice, corner, corner + shape))
        # Skull stripping gives every contrast one outline, which would flatter guidance.
        interior = ndimage.binary_erosion(brain[box], iterations=3, border_value=1)
        yield visit.subject, {name: image[box] for name, image in images.items()}, interior, axes


def run_cells(block, target, noise, factor, profile, rng):
    """A row for each aux that the target can have."""
    subject, images, interior, axes = block
    truth = images[target]

    def psnr(volume):
        return -10 * np.log10(np.mean((volume - truth)[interior] ** 2))

    clean = along(axes, truth, coarsen, factor, profile)
    scan = np.abs(clean + rng.normal(0, noise, (*clean.shape, 2)) @ [1, 1j]).astype(np.float32)
    zoom = np.divide(truth.shape, scan.shape)
    image = nib.Nifti1Image(scan, nib.affines.from_matvec(np.diag(zoom), (zoom - 1) / 2))
    cubic = ndimage.zoom(scan, zoom, order=3, mode="reflect", grid_mode=True)
    sinc = along(axes, scan, fourier_resample, truth.shape[axes[0]]).real
    interpolated = max(psnr(v) for v in (cubic, sinc))
    alone = mpflow.reconstruct(image, contrast=target)
    unguided = psnr(alone.data)
    for aux in (name for name in CONTRASTS if name != target):
        guide = nib.Nifti1Image(images[aux], np.eye(4))
        try:
            guided = psnr(mpflow.reconstruct(image, guide, contrast=target, aux_contrast=aux).data)
        except MpflowError:  # the right aux was refused, which fails this cell and not the run
            guided = np.nan
        yield {
            "noise": noise,
            "factor": factor,
            "profile": profile,
            "pair": f"{target} given {aux}",
            "block": f"{subject}, axes {axes}",
            "read as": f"{alone.inferred['profiles']}, noise {alone.inferred['noise']:.3f}",
            "unguided over interpolation": unguided - interpolated,
            "guided over unguided": guided - unguided,
        }


@pytest.fixture(scope="module")
def cells(data):
    """Each cell is run on one block. The blocks take turns, so that each meets every setting."""
    blocks = [
        block
        for visit in find_visits(data / "validation")
        if all(visit.facts.get(f"{suffix}_isotropic") == "yes" for suffix in CONTRASTS.values())
        for block in blocks_of(visit)
    ]
    settings, rows = (list(CONTRASTS), NOISES, FACTORS, PROFILES), []
    for places in product(*(range(len(values)) for values in settings)):
        chosen = (values[place] for values, place in zip(settings, places, strict=True))
        rows += run_cells(blocks[sum(places) % len(blocks)], *chosen, np.random.default_rng(places))
    return rows


@pytest.mark.parametrize(
    ("margin", "least"), [("unguided over interpolation", 0), ("guided over unguided", -0.2)]
)
def test_every_cell_holds(cells, figure, margin, least):
    groups = {"all cells": cells}
    for key in ("noise", "factor", "profile"):
        for cell in cells:
            groups.setdefault(f"{key} {cell[key]}", []).append(cell)
    for name, group in groups.items():
        margins = [cell[margin] for cell in group]
        figure(f"{margin}, {name}: mean dB", np.nanmean(margins))
        figure(f"{margin}, {name}: worst dB", np.nanmin(margins), f">= {least}")
    short = [cell for cell in cells if not cell[margin] >= least]
    figure(f"{margin}: cells short or refused, of {len(cells)}", len(short), "0")
    lines = [f"{cell[margin]:+.2f} dB: {list(cell.values())[:6]}" for cell in short]
    assert not lines, f"{len(lines)} of {len(cells)} cells fall short:\n" + "\n".join(lines)
