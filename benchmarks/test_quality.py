"""The default on real brains, with nothing told but the contrasts."""

import attrs
import numpy as np
import pytest
from scipy import ndimage

import mpflow
from benchmarks.simulated import lesion_slabs
from benchmarks.study.subjects import find_labelled, load_subject
from mpflow.data.bids import find_visits

COILS = ["operator.coils=8", "operator.acceleration=6", "operator.centre=0.08"]
TASKS = {
    "4× pixels": ("sr4", []),
    "8× pixels": ("sr8", []),
    "5 mm slices": ("thick5", []),
    "4× k-space": ("kspace4", []),
    "8× k-space": ("kspace8", []),
    "6× k-space, 8 coils": ("kspace4", COILS),
}
METHODS = {
    "interpolation": ("interpolate", False),
    "directional TV": ("dtv", True),
    "default, no aux": ("default", False),
    "default": ("default", True),
}


def whole_heads(folder):
    """Those whose T2 is sharp across its slices too."""
    sharp = {v.subject for v in find_visits(folder) if v.facts["T2w_isotropic"] == "yes"}
    heads = map(load_subject, find_labelled(folder, ("t2", "t1")))
    return [head for head in heads if head.name in sharp]


@pytest.mark.parametrize("task", TASKS)
def test_default_beats_the_rest(data, figure, task):
    recipe, settings = TASKS[task]
    scores = {name: [] for name in METHODS}
    for subject in (whole_heads if recipe == "thick5" else lesion_slabs)(data / "validation"):
        scan = mpflow.simulate(subject.truth, recipe=recipe, settings=settings).scan
        for name, (method, guided) in METHODS.items():
            aux = subject.images[1] if guided else None
            made = mpflow.reconstruct(scan, aux, contrast="t2", aux_contrast="t1", recipe=method)
            error = np.mean((made.data - subject.truth.data)[subject.region] ** 2)
            scores[name].append(10 * np.log10(subject.peak**2 / error))
    means = {name: np.mean(values) for name, values in scores.items()}
    for name, mean in means.items():
        figure(f"{task}, {name}: PSNR", mean)
    assert max(means, key=means.get) == "default"


def _flattest_spot(subject):
    """A rod 6 mm wide, through the most even dark tissue of a slab."""
    t2 = subject.truth.data.mean(2)
    usable = ndimage.binary_erosion(subject.region.all(2) & ~subject.lesion.any(2), iterations=8)
    unevenness = ndimage.uniform_filter(np.hypot(*np.gradient(t2)), 13) + t2 / 50
    row, col = np.unravel_index(np.where(usable, unevenness, np.inf).argmin(), t2.shape)
    rows, cols, _ = np.indices(subject.region.shape)
    return np.hypot(rows - row, cols - col) <= 3


def test_planted_lesions(data, figure):
    def level(subject, contrast, change):
        """In the spot, over the size of the change."""
        spot, images = _flattest_spot(subject), list(subject.images)
        image = images[contrast]
        step = change * np.quantile(image.data[subject.region], 0.995)
        images[contrast] = attrs.evolve(image, data=image.data + np.float32(step) * spot)
        scan = mpflow.simulate(images[0], recipe="sr4").scan
        result = mpflow.reconstruct(scan, images[1], contrast="t2", aux_contrast="t1")
        return (
            result.data[spot].mean() / np.quantile(subject.truth.data[subject.region], 0.995) / 0.3
        )

    subjects = lesion_slabs(data / "validation")
    plain, in_t2, in_t1 = np.array(
        [[level(s, *c) for s in subjects] for c in ((0, 0), (0, 0.3), (1, -0.3))]
    )
    figure(
        "lesion in the scan alone: contrast kept", kept := np.mean(in_t2 - plain), "at least 0.7"
    )
    figure("lesion in the aux alone: leak", leak := np.abs(in_t1 - plain).mean(), "at most 0.05")
    assert kept >= 0.7
    assert leak <= 0.05
