"""A patient as scanned: a whole head in oblique, thick slices, with a T1 that moved."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import interpolate, ndimage

import mpflow

SUBJECT = "sub-long12s1"  # never trained on
SECONDS, GIGABYTES, DECIBELS = 45, 4, 1.5
each_scan = pytest.mark.parametrize("suffix", ["T2w", "FLAIR"])


@pytest.fixture
def native(data):
    folder = data / "native" / SUBJECT / "anat"
    if not folder.is_dir():
        pytest.skip(f"needs {folder}")
    return lambda suffix: folder / f"{SUBJECT}_{suffix}.nii.gz"


@each_scan
def test_one_command_is_quick_and_small(native, suffix, tmp_path, benchmark, figure):
    output = tmp_path / "out.nii.gz"
    command = [Path(sysconfig.get_path("scripts")) / "mpflow", "reconstruct", native(suffix)]
    command += ["--aux", native("T1w"), "-o", output, "--device", "cpu", "--threads", "2"]

    def run():
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) == 0
        return usage

    gigabytes = benchmark.pedantic(run).ru_maxrss * 1024 / 1e9  # Linux counts KiB
    seconds = benchmark.stats["max"]
    figure(f"native {suffix}: whole command, s", seconds, f"<= {SECONDS}")
    figure(f"native {suffix}: peak memory, GB", gigabytes, f"<= {GIGABYTES}")
    found = json.loads((tmp_path / "out.mpflow.json").read_text())["inferred"]["registration"]
    assert (found["placed_by"], found["same_head"]) == ("registration", "yes")
    assert nib.load(output).header.get_zooms()[2] == pytest.approx(1, abs=0.02)
    assert seconds <= SECONDS
    assert gigabytes <= GIGABYTES


def through_slices(result, scan, slices):
    """What the scan would have measured of the result there, with a Gaussian profile."""
    to_scan = np.linalg.solve(scan.affine, result.affine)
    positions = to_scan[2, 2] * np.arange(result.data.shape[2]) + to_scan[2, 3]
    weights = 2 ** (-4 * (positions[:, None] - slices) ** 2)  # its FWHM is one slice
    return result.data @ (weights / weights.sum(0)).astype(np.float32)


@each_scan
def test_dropped_slices_beat_cubic_interpolation(native, suffix, tmp_path, figure):
    scan = nib.load(native(suffix))
    volume = scan.get_fdata(dtype=np.float32)
    kept = np.arange(0, volume.shape[2], 2)
    dropped = kept[:-1] + 1
    halved = tmp_path / f"halved_{suffix}.nii"
    nib.save(nib.Nifti1Image(volume[..., kept], scan.affine @ np.diag([1, 1, 2, 1])), halved)
    thickness = float(scan.header.get_zooms()[2])
    halved.with_suffix(".json").write_text(json.dumps({"SliceThickness": thickness}))

    result = mpflow.reconstruct(halved, native("T1w"))
    assert result.inferred["thickness_mm"] == pytest.approx([thickness], abs=0.01)

    truth = volume[..., dropped]
    in_plane = np.ones((3, 3, 1))
    bright = ndimage.binary_opening(truth > 0.1 * np.quantile(truth, 0.995), in_plane)
    head = ndimage.binary_fill_holes(ndimage.binary_closing(bright, in_plane, 8), in_plane)
    cubic = interpolate.CubicSpline(kept, volume[..., kept], axis=2)(dropped)
    errors = [
        np.mean((x - truth)[head] ** 2) for x in (cubic, through_slices(result, scan, dropped))
    ]
    gain = 10 * np.log10(errors[0] / errors[1])
    figure(f"native {suffix}: dropped slices, dB above cubic", gain, f">= {DECIBELS}")
    assert gain >= DECIBELS
