"""Registration and the mismatch check, on real heads."""

from itertools import permutations

import attrs
import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mpflow.errors import MpflowError
from mpflow.registration.align import align
from mpflow.scans.read import read_image
from mpflow.scans.types import Image

SUFFIXES = "T1w", "T2w", "FLAIR"
NOWHERE = (1, 1, 1), np.eye(4)  # a grid that spares the resampling


@pytest.fixture(scope="module")
def heads(data):
    """Each head in RAS order about the origin, so that a stranger overlaps as well as can be."""

    def load(path):
        image = read_image(nib.as_closest_canonical(nib.load(path)))
        affine = np.diag([*image.spacing, 1])
        affine[:3, 3] = -(image.spacing * (np.array(image.data.shape) - 1) / 2)
        return Image(image.data, affine, path.name)

    if not (folders := sorted(data.glob("validation/sub-*/anat"))):
        pytest.skip(f"needs {data / 'validation'}")
    return [{s: load(next(folder.glob(f"*_{s}.nii.gz"))) for s in SUFFIXES} for folder in folders]


def thick(image):
    """5 mm slices with 1% noise."""
    count = image.data.shape[2] // 5
    data = image.data[..., : 5 * count].reshape(*image.data.shape[:2], count, 5).mean(3)
    noise = np.random.default_rng(0).standard_normal(data.shape, np.float32)
    affine = image.affine @ nib.affines.from_matvec(np.diag([1, 1, 5]), [0, 0, 2])
    return Image(data + 0.01 * np.quantile(data[data > 0], 0.995) * noise, affine, image.source)


def test_own_heads_pass_and_strangers_are_refused(heads, figure):
    own, strangers, passed = [], [], []
    for index, head in enumerate(heads):
        scans = {suffix: thick(image) for suffix, image in head.items()}
        for target, guide in permutations(SUFFIXES, 2):
            own.append(align(head[guide], scans[target], NOWHERE).findings["match"])
            other = heads[index - 1][guide]
            try:
                strangers.append(align(other, scans[target], NOWHERE).findings["match"])
                passed.append((other.source, scans[target].source, strangers[-1]))
            except MpflowError as refusal:
                strangers.append(float(str(refusal).partition("(match ")[2][:5]))
    for name, values in {"one head": own, "two heads": strangers}.items():
        for word, pick in {"lowest": min, "median": np.median, "highest": max}.items():
            figure(f"match of {len(values)} pairs from {name}: {word}", pick(values))
    assert not passed, passed


def test_motion_is_recovered(heads, figure):
    """The dataset's own registration is up to 1.5 mm off, so the aux is the T2 in reverse."""
    rng, errors = np.random.default_rng(0), []
    for head in heads:
        t2 = head["T2w"]
        brain = t2.data > 0
        reverse = brain * (1.1 - np.tanh(t2.data / np.quantile(t2.data[brain], 0.95)))
        axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
        turn = Rotation.from_rotvec(15 * axis, degrees=True).as_matrix()
        motion = nib.affines.from_matvec(turn, 15 * direction)
        aux = attrs.evolve(t2, data=reverse.astype(np.float32), affine=motion @ t2.affine)
        found = align(aux, thick(t2), NOWHERE).findings["transform"]
        gaps = nib.affines.apply_affine((found - motion) @ t2.affine, np.argwhere(brain)[::100])
        errors.append(np.sqrt((gaps**2).sum(1).mean()))
    figure("registration after 15 mm and 15°: worst RMS error, mm", max(errors), "<= 0.2")
    assert max(errors) <= 0.2


@pytest.mark.parametrize("shift", [0, 5])
def test_time_to_align(heads, shift, benchmark, figure):
    t1 = heads[0]["T1w"]
    aux = attrs.evolve(t1, affine=nib.affines.from_matvec(np.eye(3), [shift + 0.3] * 3) @ t1.affine)
    aux, scan = aux if shift else t1, thick(heads[0]["T2w"])
    aligned = benchmark.pedantic(align, (aux, scan, (t1.data.shape, t1.affine)), rounds=2)
    assert aligned.findings["placed_by"] == ("registration" if shift else "headers")
    name = f"aligning an aux that {'moved' if shift else 'stayed'}, s"
    figure(name, benchmark.stats["min"])
