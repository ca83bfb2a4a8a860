"""Profiles read from phantoms that the network was not trained on, and what follows from them."""

import re

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage, signal

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.protocols import TrainingJob
from mpflow.scans.geometry import regrid
from mpflow.scans.types import Image
from mpflow.training.loop import Schedule
from mpflow_operators.image.profiles.choice import describe
from mpflow_operators.image.profiles.matrices import PROFILES, along, profile_matrix
from mpflow_operators.image.profiles.network import WEIGHTS
from mpflow_operators.image.profiles.trainer import ProfileTrainer
from mpflow_operators.image.super_resolution import SuperResolution


@pytest.fixture(scope="module")
def coronal():
    return head_phantom((168, 12, 160))


def measure(truth, factors, profile="gaussian", noise=10, width=1.0):
    scan = truth
    for axis in np.flatnonzero(np.greater(factors, 1)):
        size = truth.shape[axis]
        scan = along(profile_matrix(size, round(size / factors[axis]), profile, width), scan, axis)
    scan = np.abs(scan + np.random.default_rng(0).normal(0, noise, (*scan.shape, 2)) @ [1, 1j])
    return Image(scan.astype(np.float32), regrid(np.eye(4), truth.shape, scan.shape))


def profiles_of(scan):
    return SuperResolution().explain(scan, torch.device("cpu")).findings["profiles"]


def error(volume, truth):
    return float(np.sqrt(np.mean((volume - truth)[truth > 50] ** 2)))


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
def test_the_profile_is_read(slab, coronal, contrast, profile):
    [found] = profiles_of(measure(coronal[contrast].data, (1, 1, 5), profile))
    # A box may be hedged towards truncated k-space, which is the safe side.
    assert re.fullmatch(r"box|[78]\d% box \+ \d+% sinc" if profile == "box" else profile, found)
    for found in profiles_of(measure(slab[contrast].data, (4, 4, 1), profile)):
        # With no fine axis to compare with, a box is near enough to the others to leave doubt.
        assert "box" in found if profile == "box" else found == profile


def test_axis_order_direction_and_units_do_not_matter(coronal):
    scan = measure(coronal["t2"].data, (1, 1, 4), "sinc")
    turned = Image(1e-6 * scan.data.T[::-1], np.diag([4.0, 1, 1, 1]))
    assert profiles_of(turned) == profiles_of(scan) == ["sinc"]


def test_too_few_slices_to_tell_are_gaussian(coronal):
    assert profiles_of(measure(coronal["t2"].data[..., 60:90], (1, 1, 5), "sinc")) == ["gaussian"]


@pytest.mark.parametrize(("thickness", "expected"), [(2.5, "gaussian"), (4.5, "box")])
def test_slices_with_a_gap_are_never_truncated_kspace(coronal, thickness, expected):
    scan = measure(coronal["t2"].data, (1, 1, 5), "sinc")
    gapped = Image(scan.data, scan.affine, thickness=(None, None, thickness))
    assert profiles_of(gapped) == [expected]


def test_zero_filled_slices_are_not_taken_for_blur(coronal):
    acquired = measure(coronal["t2"].data, (1, 1, 4), "sinc").data
    saved = signal.resample(acquired, 80, axis=2)
    scan = Image(saved, np.diag([1.0, 1, 2, 1]), thickness=(None, None, 4))
    assert profiles_of(scan) == ["sinc"]


def test_a_blend_is_described():
    assert describe({"box": 0.4, "sinc": 0.6}) == "40% box + 60% sinc"


def test_truncated_kspace_beats_sinc_interpolation(slab):
    truth = slab["t2"].data[..., :3]
    kspace = np.fft.fftshift(np.fft.fft2(truth, axes=(0, 1)), (0, 1))[63:105, 75:125]
    scan = np.abs(np.fft.ifft2(kspace, axes=(0, 1))) / 16
    sinc = signal.resample(signal.resample(scan, 168, axis=0), 200, axis=1)
    result = mpflow.reconstruct(nib.Nifti1Image(scan, np.diag([4, 4, 1, 1])), contrast="t2")
    # Cropping k-space keeps the first voxel's centre, so the result's grid begins 1.5 mm sooner.
    found = ndimage.shift(result.data, (-1.5, -1.5, 0), order=5)
    assert error(found, truth) < error(sinc, truth)


@pytest.mark.parametrize("noise", [50, 100])
def test_rician_noise_is_not_sharpened(coronal, noise):
    truth = coronal["t2"].data[:, :4]
    scan = measure(truth, (1, 1, 4), noise=noise)
    cubic = ndimage.zoom(scan.data, (1, 1, 4), order=3, mode="reflect", grid_mode=True)
    assert error(mpflow.reconstruct(scan, contrast="t2").data, truth) < error(cubic, truth)


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e4, 0), (1 / 300, -1.2), (1, 1024)])
def test_scaled_and_z_scored_scans_give_the_clean_result(slab, gain, offset):
    truth = slab["t2"].data[..., :2]
    scan = measure(truth, (4, 4, 1))
    data = scan.data * (scan.data > 50)
    clean = mpflow.reconstruct(Image(data, scan.affine), contrast="t2").data
    found = mpflow.reconstruct(Image(data * gain + offset, scan.affine), contrast="t2").data
    assert error((found - offset) / gain, clean) < 0.05 * error(clean, truth)


def test_training_writes_weights_that_load(bids, tmp_path):
    trainer = ProfileTrainer(blocks=6, phantom_blocks=0, schedule=Schedule(steps=60, rate=1e-2))
    assert trainer.train(TrainingJob((bids,), tmp_path))["loss"] < 0.7 * np.log(3)  # chance
    WEIGHTS.load(tmp_path / "profiles.safetensors")
