"""The grid that a scan's header leads to."""

import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from mpflow.errors import MpflowError
from mpflow.scans.geometry import regrid
from mpflow.scans.types import Image
from mpflow_operators.image.super_resolution import SuperResolution


def explain(shape, spacing, thickness=None, **settings):
    data = np.random.default_rng(0).random(shape, np.float32)
    scan = Image(data, np.diag([*spacing, 1.0]), "scan.nii", thickness=(None, None, thickness))
    return SuperResolution(**settings).explain(scan, torch.device("cpu"))


def test_no_half_voxel_shift():
    affine = regrid(np.diag([4, 4, 4, 1]), (64,) * 3, (256,) * 3)
    np.testing.assert_allclose(affine, from_matvec(np.eye(3), [-1.5] * 3))


def test_an_oblique_left_handed_field_of_view_stays_put():
    turn = Rotation.from_euler("xyz", [17, -9, 70], degrees=True).as_matrix()
    affine, shape, finer = from_matvec(turn * [-2, 1, 3.3], [5, 6, 7]), (9, 8, 7), (18, 8, 23)
    corners = np.array(list(np.ndindex(2, 2, 2)))
    np.testing.assert_allclose(
        apply_affine(regrid(affine, shape, finer), corners * finer - 0.5),
        apply_affine(affine, corners * shape - 0.5),
    )


@pytest.mark.parametrize(
    ("shape", "spacing", "expected"),
    [
        ((12, 12, 8), (0.5, 0.5, 5), (12, 12, 40)),
        ((12, 12, 8), (1.2, 1.2, 3.3), (12, 12, 26)),
        ((12, 12, 8), (2, 2, 2), (24, 24, 16)),
        ((8, 12, 12), (4, 1, 1), (32, 12, 12)),
        ((12, 12, 1), (2, 3, 50), (24, 36, 1)),
        ((1, 1, 2), (1, 1, 5), (1, 1, 10)),
    ],
)
def test_coarse_axes_are_refined_and_others_kept(shape, spacing, expected):
    measured = explain(shape, spacing)
    assert measured.shape == expected
    assert measured.operator.interpolate(measured.measurement).shape == expected


@pytest.mark.parametrize(
    ("shape", "spacing", "thickness", "cause"),
    [
        ((9, 9, 9), (1, 1, 1), None, "nothing to refine.*1 × 1 × 1 mm.*operator.factors"),
        ((9, 9, 9), (1.2, 1.2, 1.2), None, "nothing to refine.*operator.voxel"),
        ((9, 9, 9), (1e-3, 1e-3, 5e-3), None, "nothing to refine.*0.005 mm"),
        ((9, 9, 1), (1, 1, 5), None, "one thick slice"),
        ((9, 9, 9), (1e3, 1e3, 5e3), None, "too coarse"),
        ((9, 9, 9), (1, 1, np.nan), None, "too coarse"),
        ((300, 300, 9), (30, 30, 30), None, "too large"),
        ((9, 9, 9), (1, 1, 2), 160, "160 mm thick and 2 mm apart"),
    ],
)
def test_a_header_that_cannot_be_followed_says_why(shape, spacing, thickness, cause):
    with pytest.raises(MpflowError, match=f"scan.nii.*{cause}"):
        explain(shape, spacing, thickness)


def test_the_remedies_work():
    assert explain((9, 9, 9), (1, 1, 1), factors=(1, 1, 5)).shape == (9, 9, 45)
    assert explain((9, 9, 9), (1e3, 1e3, 5e3), factors=(1, 1, 5)).shape == (9, 9, 45)
    assert explain((9, 9, 9), (1.2, 1.2, 1.2), voxel=0.6).shape == (18, 18, 18)
    assert explain((9, 9, 9), (1, 1, 2), 160, width=1).findings["thickness_mm"] == [2]


def test_a_gap_between_slices_is_not_measured():
    measured = explain((9, 9, 4), (1, 1, 5), thickness=3, profile="box")
    seen = measured.operator.adjoint(torch.ones(9, 9, 4))[0, 0]
    np.testing.assert_allclose(seen, [0, 1 / 3, 1 / 3, 1 / 3, 0] * 4, atol=1e-6)
