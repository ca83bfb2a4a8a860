"""What dense PAMRI adds to the fast sampler, on the same unconditional prior."""

import numpy as np
import pytest
from skimage.metrics import structural_similarity

import mpflow
from benchmarks.study.subjects import find_labelled, load_subject

SLICES = 8


@pytest.fixture(scope="module")
def subjects(data):
    found = find_labelled(data / "validation", ["t2", "t1"])
    return [load_subject(files).through_lesion(SLICES) for files in found]


def ssim(subject, task, recipe):
    scan = mpflow.simulate(subject.truth, recipe=task).scan
    options = {"contrast": "t2", "aux_contrast": "t1", "settings": {"register": False}}
    result = mpflow.reconstruct(scan, subject.images[1], recipe=recipe, **options).data
    _, similarity = structural_similarity(
        result, subject.truth.data, data_range=subject.peak, channel_axis=2, full=True
    )
    return similarity[subject.region].mean()


@pytest.mark.parametrize(("task", "target"), [("sr4", 7.6), ("sr8", 12)])
def test_dense_pamri_raises_ssim(subjects, figure, pytestconfig, task, target):
    without = pytestconfig.rootpath / "benchmarks/study/arms/fast-unguided.toml"
    guided, unguided = (
        np.mean([ssim(subject, task, recipe) for subject in subjects])
        for recipe in ("zero-shot", without)
    )
    gain = 100 * (guided / unguided - 1)
    figure(f"dense PAMRI, {task}: % of SSIM over {unguided:.3f} unguided", gain, f">= {target}")
    assert gain >= target
