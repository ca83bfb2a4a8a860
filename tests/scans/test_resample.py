from itertools import permutations, product

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mpflow.registration.pyramid import PyramidLevel, dilated
from mpflow.scans.resample import blurred, carry_mask, resample
from mpflow.scans.types import Image

SHEARED = from_matvec(
    Rotation.from_euler("xyz", [20, -10, 35], degrees=True).as_matrix()
    @ [[1.0, 0, 0.2], [0, -0.9, 0], [0, 0, 1.3]],
    [-12, 9, -20],
)


def positions(shape, affine):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def wave(points):
    return np.cos(points @ [0.5, -0.3, 0.4]).astype(np.float32)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_coinciding_voxels_are_copied_exactly(order):
    data = np.random.default_rng(0).random((5, 6, 7), np.float32) + 1
    for signs in product((1, -1), repeat=3):
        mapping = from_matvec(np.eye(3)[:, order] * signs, [2, 3, 4])
        expected = ndimage.affine_transform(data, mapping, 0, (4, 8, 6), order=0)
        found = resample(Image(data, SHEARED), SHEARED @ mapping, (4, 8, 6))
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(carry_mask(data > 0, mapping, (4, 8, 6)), expected > 0)


def test_a_wave_survives_a_sheared_left_handed_grid():
    image = Image(wave(positions((40, 40, 40), SHEARED)), SHEARED)
    grid = from_matvec(np.eye(3), apply_affine(SHEARED, [20, 20, 20]) - 5)
    error = resample(image, grid, (10, 10, 10)) - wave(positions((10, 10, 10), grid))
    assert np.abs(error).max() < 1e-3  # linear interpolation leaves 0.06


def test_skipping_blank_space_changes_nothing():
    data = np.zeros((40, 40, 40), np.float32)
    data[15:20, 25:, 8:14] = 1
    mapping = from_matvec(Rotation.from_euler("z", 12, degrees=True).as_matrix(), [3.3, -2, 0.5])
    expected = ndimage.affine_transform(data, mapping, mode="reflect")
    inside = carry_mask(np.ones(data.shape, bool), mapping, data.shape)
    found = resample(Image(data, np.eye(4)), mapping, data.shape)
    np.testing.assert_allclose(found[inside], expected[inside], atol=1e-3)


def test_a_finer_aux_does_not_alias():
    stripes = np.broadcast_to(2 + np.cos(np.arange(90) * 2 * np.pi / 3), (4, 4, 90))
    image = Image(stripes.astype(np.float32), np.diag([1, 1, 1 / 3, 1]))
    found = resample(image, np.eye(4), (4, 4, 30))  # every sample lands on a crest
    np.testing.assert_allclose(found[..., 2:-2], 2, atol=0.06)


def test_the_field_of_view_ends_half_a_voxel_beyond_the_last_centre():
    mapping = from_matvec(np.diag([1, 1, 0.25]), [0, 0, -1.125])
    inside = carry_mask(np.ones((1, 1, 3), bool), mapping, (1, 1, 20))
    assert np.flatnonzero(inside).tolist() == list(range(3, 15))


@pytest.mark.parametrize("order", "CF")
def test_blurring_damps_a_wave_as_a_gaussian_does_and_shifts_nothing(order):
    affine = np.diag([1.0, 0.8, 1.2, 1])
    image = Image(np.asarray(wave(positions((31, 40, 27), affine)), order=order), affine)
    small = blurred(image, np.array([3.0, 4, 3.5]), np.array([1.5, 2, 1.7]))
    variances = (np.array([3, 4, 3.5]) ** 2 - image.spacing**2) / (8 * np.log(2))
    damping = np.exp(-0.5 * variances @ np.array([0.5, -0.3, 0.4]) ** 2)
    error = small.data - damping * wave(positions(small.data.shape, small.affine))
    assert np.abs(error[4:-4, 4:-4, 4:-4]).max() < 1e-3


def test_a_pyramid_level_samples_a_ramp_and_its_gradient():
    slope = np.array([0.02, -0.03, 0.01])
    image = Image((positions((6, 7, 8), SHEARED) @ slope).astype(np.float32), SHEARED)
    points = apply_affine(SHEARED, np.random.default_rng(0).uniform(0, 5, (50, 3)))
    level = PyramidLevel(image, image.spacing, 1.0)
    values, gradients = level.sample(points), level.gradient(points)
    np.testing.assert_allclose(values, points @ slope, atol=1e-5)
    np.testing.assert_allclose(gradients, np.broadcast_to(slope, (50, 3)), atol=1e-5)


def test_growing_is_a_box_dilation():
    mask = np.random.default_rng(0).random((12, 9, 2)) > 0.97
    expected = ndimage.binary_dilation(mask, np.ones((5, 1, 7)))
    np.testing.assert_array_equal(dilated(mask, np.array([2, 0, 3])), expected)
