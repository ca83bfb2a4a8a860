"""Raw k-space against BART's `ecalib` and `pics`: speed, quality, and memory."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

import mpflow
from benchmarks.processes import run
from mpflow.data.bids import find_visits
from mpflow.numerics.fourier import fft
from mpflow.scans.intensity import intensity_scale

SLICES = 64
SCANS = {1: [], 8: ["operator.coils=8", "operator.acceleration=6", "operator.centre=0.08"]}
# Found with BART 0.8.00 on one or two slices of the same scans, by PSNR inside the brain, from
# about 20 settings each: l1-wavelet and TV, -r from 0.001 to 0.03, ADMM's -u and -C, with and
# without -c, and ecalib's -c and -t. Iterations were then cut to the fewest tried that stay within
# 0.05 dB of that penalty's best. (With 8 coils, TV gains 0.05 dB more for four times the time.)
# One coil needs no ecalib, and is told that its image is real.
RACE = {1: (None, "-c -R T:3:0:0.01 -u0.03 -C5 -i60"), 8: ("-m1 -c0.99", "-l1 -r0.003 -i60")}
# Found in the same way, on the very samples that are held out, and with -m2 too.
HELD_OUT = ("-m1", "-R T:3:0:0.005 -u0.05 -i200")
MPFLOW = [str(Path(sys.executable).with_name("mpflow")), "reconstruct"]
needs_bart = pytest.mark.skipif(not shutil.which("bart"), reason="needs BART: apt install bart")


def write_cfl(stem, coils):
    stem.with_suffix(".hdr").write_text("# Dimensions\n{1} {2} 1 {0}\n".format(*coils.shape))
    coils.astype(np.complex64).swapaxes(1, 2).tofile(stem.with_suffix(".cfl"))


def read_cfl(stem):
    rows, cols = map(int, stem.with_suffix(".hdr").read_text().splitlines()[1].split()[:2])
    return np.fromfile(stem.with_suffix(".cfl"), "c8").reshape(-1, cols, rows).swapaxes(1, 2)


def bart(folder, ecalib, pics):
    """From `k` in this folder to `maps` and `image`, on one thread."""
    calibration = [f"ecalib {ecalib} k maps"] if ecalib else []
    for command in [*calibration, f"pics -S {pics} k maps image"]:
        alone = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(
            ["bart", *command.split()], cwd=folder, env=alone, check=True, capture_output=True
        )


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


@pytest.fixture(scope="module")
def head(data):
    """The middle slices of a validation subject's T2 and T1."""
    visit = find_visits(data / "validation")[0]
    files = [nib.as_closest_canonical(nib.load(visit.scans[c][0])) for c in ("t2", "t1")]
    assert files[0].shape[:2] == (240, 240)
    first = (files[0].shape[2] - SLICES) // 2
    return [file.get_fdata(dtype="f4")[..., first : first + SLICES] for file in files]


@needs_bart
@pytest.mark.parametrize("coils", SCANS)
def test_twice_as_fast_as_bart_and_better(head, figure, tmp_path, coils):
    (t2, t1), scan, result = head, tmp_path / "scan.h5", tmp_path / "out.nii"
    nib.save(nib.Nifti1Image(t1, np.eye(4)), tmp_path / "t1.nii")
    k = mpflow.simulate(t2, scan, recipe="kspace4", settings=SCANS[coils]).scan.data
    folders = [tmp_path / str(index) for index in range(SLICES)]
    for index, folder in enumerate(folders):
        folder.mkdir()
        write_cfl(folder / "k", k[..., index])
        write_cfl(folder / "maps", np.ones((1, *t2.shape[:2])))
    brain = ndimage.binary_erosion(t2 > 0, iterations=3, border_value=1)

    def psnr(volume):
        return 10 * np.log10(intensity_scale(t2) ** 2 / np.mean((volume - t2)[brain] ** 2))

    def ours(*flags):
        command = [*MPFLOW, scan, "--contrast", "t2", *flags, "-o", result]
        took = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        return took, psnr(nib.load(result).get_fdata())

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # a slice to each core
        its_time = seconds(lambda: list(pool.map(lambda f: bart(f, *RACE[coils]), folders)))
    its_psnr = psnr(np.stack([abs(read_cfl(folder / "image")[0]) for folder in folders], 2))
    _, unguided = ours()
    our_time, guided = ours("--aux", tmp_path / "t1.nii", "--aux-contrast", "t1")

    name = f"k-space, {coils} coil(s):"
    figure(f"{name} BART, seconds", its_time)
    figure(f"{name} BART, dB", its_psnr)
    figure(f"{name} times faster than BART, whole process", its_time / our_time, "at least 2")
    figure(f"{name} dB above BART", guided - its_psnr, "above 0")
    figure(f"{name} dB above BART, with no aux", unguided - its_psnr, "above 0")
    assert min(guided, unguided) > its_psnr
    assert its_time / our_time >= 2


@needs_bart
def test_held_out_samples_of_a_real_scan(data, figure, tmp_path):
    k = np.load(data / "kspace/brain_8coil.npy")
    outer, (row, col) = k.any(0), np.array(k.shape[1:]) // 2
    outer[row - 12 : row + 12, col - 12 : col + 12] = False  # the calibration block
    held = outer & (np.random.default_rng(0).random(outer.shape) < 0.1)

    def error(coil_images):
        predicted = fft(torch.tensor(coil_images), (1, 2)).numpy()
        return np.linalg.norm((predicted - k)[:, held]) / np.linalg.norm(k[:, held])

    result = mpflow.reconstruct(k * ~held, layout="coils,rows,cols")
    ours = error((result.coil_maps * result.complex_image)[..., 0])
    write_cfl(tmp_path / "k", k * ~held)
    bart(tmp_path, *HELD_OUT)
    theirs = read_cfl(tmp_path / "maps") * read_cfl(tmp_path / "image")
    its = min(error(theirs), error(-theirs))  # at some sizes, pics's FFT has the other sign
    figure("real 8-coil slice: relative error of held-out samples, BART", its)
    figure("real 8-coil slice: relative error of held-out samples", ours, "at most BART's")
    assert ours <= its


def test_memory_of_a_large_file(head, figure, tmp_path):
    """With no header to crop its oversampling by, so that all of the file is solved for."""
    t2 = np.pad(head[0][..., :: SLICES // 16], [(200, 200), (40, 40), (0, 0)])
    scan = tmp_path / "scan.h5"
    mpflow.simulate(t2, scan, recipe="kspace4", settings=["operator.coils=16"])
    with h5py.File(scan) as file:
        assert file["kspace"].shape == (16, 16, 640, 320)
    gigabytes = run(*MPFLOW, scan, "-o", tmp_path / "out.nii").gigabytes
    figure("16 coils of 640×320×16: peak memory, GB", gigabytes, "at most 3")
    assert gigabytes <= 3
