"""What dense PAMRI adds to the fast sampler, on the same unconditional prior."""

import numpy as np
import pytest
from skimage.metrics import structural_similarity

from benchmarks.simulated import lesion_slabs, reconstructed

TARGETS = {"sr4": 7.6, "sr8": 12.0}  # per cent of SSIM: twice the paper's gains
# The best of a grid. The recipe's own settings are that for the guided arm.
UNGUIDED = {
    "sr4": {"steps": 8, "level": 0.3, "decay": 0.68, "renoise": 0.4},
    "sr8": {"steps": 20, "level": 1.0, "decay": 0.854, "renoise": 0.8},
}


def mean_ssim(subjects, task, settings=()):
    """In 7 × 7 × 7 windows, three voxels or more inside the brain."""
    scores = []
    for subject in subjects:
        pair = reconstructed(subject, task, "zero-shot", settings).data, subject.truth.data
        _, similarity = structural_similarity(*pair, data_range=subject.peak, full=True)
        scores.append(similarity[subject.region].mean())
    return float(np.mean(scores))


@pytest.mark.parametrize("task", TARGETS)
def test_dense_pamri_raises_ssim(data, figure, task):
    subjects = lesion_slabs(data / "validation")
    settings = [f"sampler.{name}={value}" for name, value in UNGUIDED[task].items()]
    unguided = mean_ssim(subjects, task, ["guidance=none", "sampler.stiffness=0.1", *settings])
    guided = mean_ssim(subjects, task)
    gain = 100 * (guided / unguided - 1)
    figure(f"zero-shot, {task}: SSIM without guidance", unguided)
    figure(f"zero-shot, {task}: SSIM with dense PAMRI", guided)
    figure(f"zero-shot, {task}: gain, %", gain, f">= {TARGETS[task]}")
    assert gain >= TARGETS[task]
