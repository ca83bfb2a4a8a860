"""`--recipe deblur` against a Wiener filter that is tuned on the very slices it is scored on."""

from itertools import product

import nibabel as nib
import numpy as np
import pytest
from scipy import fft, ndimage

import mpflow
from mpflow.data.bids import find_visits

NOISE = 0.01
ROWS, COLS = np.ogrid[-7:8, -7:8]
KERNELS = {
    "Gaussian": 0.5 ** (4 * (ROWS**2 + COLS**2) / 3**2),  # the recipe's own FWHM of 3 voxels
    # A curved streak that fades, as from motion. No flip leaves it as it is.
    "file": np.exp(-((COLS - 0.08 * ROWS**2 - 0.4 * ROWS) ** 2) - 0.1 * ROWS) * (abs(ROWS) <= 4),
}


@pytest.fixture(scope="module")
def slabs(data):
    """Each subject's T2 and T1 in three middle slices, and the voxels to score."""
    found = []
    for visit in find_visits(data / "validation"):
        files = [nib.load(visit.scans[contrast][0]) for contrast in ("t2", "t1")]
        middle = files[0].shape[2] // 2
        t2, t1 = (np.array(file.dataobj[..., middle - 1 : middle + 2], "f4") for file in files)
        interior = ndimage.binary_erosion((t2 > 0) & (t1 > 0), iterations=3, border_value=1)
        found.append((t2 / np.percentile(t2[t2 > 0], 99.5), t1, interior))
    return found


def wiener_filtered(scan, kernel):
    """Under each power-law spectrum of a grid, the flat one included."""
    impulse = np.zeros(scan.shape[:2])
    impulse[0, 0] = 1
    transfer = fft.rfft2(ndimage.convolve(impulse, kernel, mode="wrap"))
    radius = np.hypot(fft.fftfreq(scan.shape[0])[:, None], fft.rfftfreq(scan.shape[1])) / 0.25
    spectrum = fft.rfft2(scan, axes=(0, 1))
    for power, ratio in product((0, 2, 3), np.geomspace(0.002, 0.13, 7)):
        response = (transfer.conj() / (abs(transfer) ** 2 + ratio * radius**power))[..., None]
        yield fft.irfft2(spectrum * response.astype("c8"), scan.shape[:2], axes=(0, 1))


@pytest.mark.parametrize("name", KERNELS)
def test_deblur_beats_wiener(slabs, figure, tmp_path, name):
    kernel, rng, margins = KERNELS[name] / KERNELS[name].sum(), np.random.default_rng(0), []
    np.save(tmp_path / "kernel.npy", kernel)
    settings = {"operator": {"kernel": str(tmp_path / "kernel.npy")}} if name == "file" else {}
    for truth, t1, interior in slabs:
        blurred = ndimage.convolve(truth, kernel[..., None])
        scan = (blurred + rng.normal(0, NOISE, truth.shape)).astype("f4")
        image, aux = nib.Nifti1Image(scan, np.eye(4)), nib.Nifti1Image(t1, np.eye(4))
        options = {"contrast": "t2", "recipe": "deblur", "settings": settings}
        results = [
            mpflow.reconstruct(image, aux, aux_contrast="t1", **options).data,
            mpflow.reconstruct(image, **options).data,
            *wiener_filtered(scan, kernel),
        ]
        psnrs = [-10 * np.log10(np.mean((result - truth)[interior] ** 2)) for result in results]
        margins.append(np.subtract(psnrs[:2], max(psnrs[2:])))
    guided, unguided = np.mean(margins, 0)
    figure(f"deblur, {name} kernel: guided, dB over Wiener", guided, ">= 1")
    figure(f"deblur, {name} kernel: unguided, dB over Wiener", unguided, ">= 1")
    assert guided >= 1
    assert unguided >= 1
