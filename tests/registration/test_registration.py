import json
import subprocess
import sys

import attrs
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mpflow.data.phantom import head_phantom
from mpflow.errors import MpflowError
from mpflow.registration.align import align
from mpflow.registration.head_size import relative_head_size
from mpflow.registration.match import match, pooled_match
from mpflow.registration.metric import choose_patches
from mpflow.registration.motion import find_motion
from mpflow.registration.pair import Pair
from mpflow.scans.types import Image

WHOLE = (88, 104, 80)  # at 2 mm


@pytest.fixture(scope="module")
def head():
    return head_phantom(WHOLE, 2.0)


@pytest.fixture(scope="module")
def scan(head):
    return coarse(head["t2"], (1, 1, 2))


def cut(image, box):
    corner = from_matvec(np.eye(3), [s.start or 0 for s in box])
    return Image(image.data[box], image.affine @ corner, image.source)


def coarse(image, factors, noise=10):
    """Block means, with Rician noise. Bright tissue is at 1000."""
    counts = np.array(image.data.shape) // factors
    data = image.data[tuple(map(slice, counts * factors))]
    data = data.reshape(np.ravel([counts, factors], "F")).mean((1, 3, 5))
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *counts))
    affine = image.affine @ from_matvec(np.diag(factors) * 1.0, (np.array(factors) - 1) / 2)
    return Image(np.hypot(data + real, imaginary).astype(np.float32), affine, "scan.nii")


def rigid(degrees, shift):
    return from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)


def moved(image, motion):
    return attrs.evolve(image, affine=motion @ image.affine, source="aux.nii")


def error_mm(aligned, motion, scan):
    tissue = apply_affine(scan.affine, np.argwhere(scan.data > 300)[::20])
    gaps = apply_affine(aligned.findings["transform"] - motion, tissue)
    return np.sqrt((gaps**2).sum(1).mean())


def grid_of(image):
    return image.data.shape, image.affine


@pytest.mark.parametrize("noise", [10, 100])
@pytest.mark.parametrize("factors", [(1, 1, 3), (3, 5, 1), (8, 8, 1)])
@pytest.mark.parametrize("target", ["t2", "flair"])
def test_an_aligned_aux_is_untouched(slab, target, factors, noise):
    aligned = align(slab["t1"], coarse(slab[target], factors, noise), grid_of(slab["t1"]))
    np.testing.assert_array_equal(aligned.data, slab["t1"].data)
    assert aligned.coverage.all()
    assert aligned.findings["placed_by"] == "headers"


@pytest.mark.parametrize("box", [np.s_[:, :, 3:4], np.s_[60:76, 60:76, :], np.s_[80:84, :, :1]])
def test_an_aligned_scrap_is_untouched(slab, box):
    aux = cut(slab["t1"], box)
    aligned = align(aux, coarse(cut(slab["t2"], box), (4, 4, 1)), grid_of(aux))
    np.testing.assert_array_equal(aligned.data, aux.data)


def test_an_aux_in_another_axis_order_is_only_reordered(slab):
    t1 = slab["t1"]
    change = from_matvec(np.array([[0, 0, 1], [-1, 0, 0], [0, 1, 0]]), [0, 199, 0])
    aux = Image(t1.data[:, ::-1].transpose(1, 2, 0), t1.affine @ change)
    aligned = align(aux, coarse(slab["t2"], (4, 4, 1)), grid_of(t1))
    np.testing.assert_array_equal(aligned.data, t1.data)


def test_an_aligned_aux_does_not_need_simpleitk(slab, tmp_path):
    np.save(tmp_path / "pair.npy", [slab["t1"].data, slab["t2"].data])
    code = (
        "import sys, numpy as np; from mpflow.registration.align import Image, align;"
        "align(*(Image(data, np.eye(4)) for data in np.load(sys.argv[1])));"
        "print({'SimpleITK'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, tmp_path / "pair.npy"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("degrees", "shift"),
    [
        ([0, 0, 0.5], [0.6, -0.6, 0.4]),
        ([3, -2, 4], [2.5, -3, 1.5]),
        ([-12, 9, 8], [9, 12, -10]),
        ([2, 0, -5], [20, -95, 30]),  # only the centres of mass bring these together
    ],
)
def test_motion_is_undone_and_reported(head, scan, degrees, shift):
    motion, t1 = rigid(degrees, shift), head["t1"]
    aligned = align(moved(t1, motion), scan, grid_of(t1))
    assert error_mm(aligned, motion, scan) < 0.15
    assert np.abs(aligned.data - t1.data)[head.brain].mean() < 10
    found = json.loads(json.dumps(aligned.findings))
    assert found["shift_mm"] == pytest.approx(np.linalg.norm(shift), abs=0.4)
    assert found["turn_degrees"] == pytest.approx(np.linalg.norm(degrees), abs=0.1)
    assert (found["placed_by"], found["same_head"]) == ("registration", "yes")


def test_a_head_that_moved_within_a_sheared_left_handed_grid(head, scan):
    motion, t1 = rigid([5, 8, -6], [-6, 5, 7]), head["t1"]
    affine = rigid([15, 0, 20], [0, 0, 0]) @ from_matvec([[-2, 0, 0.3], [0, 2, 0], [0, 0, 2.2]])
    affine[:3, 3] = -affine[:3, :3] @ np.divide(WHOLE, 2)
    data = ndimage.affine_transform(t1.data, np.linalg.solve(motion @ t1.affine, affine))
    assert error_mm(align(Image(data, affine), scan), motion, scan) < 0.15


def test_hot_voxels_and_units_change_nothing_and_runs_repeat(head, scan):
    motion = rigid([-12, 9, 8], [9, 12, -10])
    aux = moved(head["t1"], motion)
    aux, scan = (attrs.evolve(i, data=i.data * c) for i, c in ((aux, 1e4), (scan, 1e-6)))
    for image in aux, scan:
        image.data[30:60:7, 50, 20] = 1e5 * image.data.max()
    first, second = (align(aux, scan, ((2, 2, 2), np.eye(4))) for _ in range(2))
    assert error_mm(first, motion, coarse(head["t2"], (2, 2, 2))) < 0.15
    assert first.findings == second.findings


@pytest.mark.parametrize("slices", [1, 6])
def test_thin_slabs_register_within_their_oblique_plane(slab, slices):
    tilt, box = rigid([30, -20, 10], [5, 0, 9]), np.s_[:, :, :slices]
    motion = tilt @ rigid([0, 0, 9], [7, -8, 0]) @ np.linalg.inv(tilt)
    scan = moved(coarse(cut(slab["t2"], box), (3, 3, 1)), tilt)
    aligned = align(moved(cut(slab["t1"], box), motion @ tilt), scan)
    assert error_mm(aligned, motion, scan) < 0.15
    assert aligned.findings["covered"] > 0.98


def test_a_slab_is_found_inside_a_whole_aux(head):
    scan, motion = (
        coarse(cut(head["t2"], np.s_[:, :, 44:50]), (1, 1, 1)),
        rigid([4, 0, 5], [3, 4, 9]),
    )
    assert error_mm(align(moved(head["t1"], motion), scan), motion, scan) < 0.3


def test_a_partial_aux_covers_its_field_of_view(head, scan):
    t1 = head["t1"]
    aligned = align(cut(t1, np.s_[:, :, 36:46]), scan, grid_of(t1))
    assert np.flatnonzero(aligned.coverage.any((0, 1))).tolist() == list(range(36, 46))
    assert aligned.coverage[..., 36:46].all()
    np.testing.assert_array_equal(aligned.data, t1.data * aligned.coverage)
    inside = (head["t2"].data[..., 36:46] > 170).sum() / (head["t2"].data > 170).sum()
    assert aligned.findings["covered"] == pytest.approx(inside, abs=0.02)


@pytest.mark.parametrize("how", ["stripped", "defaced", "padded"])
def test_blanked_parts_of_an_aux_are_not_covered(head, scan, how):
    _, y, z = np.indices(WHOLE)
    kept = {"stripped": head.brain, "defaced": (y < 75) | (z > 35), "padded": z > 30}[how]
    t1, tissue = head["t1"], head["t2"].data > 200
    aligned = align(attrs.evolve(t1, data=t1.data * kept), scan, grid_of(t1))
    assert aligned.coverage[tissue & ~kept].mean() < 0.01
    assert aligned.coverage[tissue & kept].all()
    assert aligned.coverage[:4, :4, -4:].all()  # background in both


@pytest.mark.parametrize("contrast", ["t1", "flair"])
def test_another_head_is_refused_unless_the_headers_are_trusted(head, scan, contrast):
    stranger = moved(head_phantom(WHOLE, 2.0, seed=1)[contrast], np.eye(4))
    with pytest.raises(MpflowError, match=r"^aux\.nii: .*scan\.nii.*--set register=false"):
        align(stranger, scan)
    trusted = align(stranger, scan, grid_of(stranger), register=False)
    np.testing.assert_array_equal(trusted.data, stranger.data)
    assert trusted.findings["same_head"] == "unconfirmed"


def nearly_symmetric(image):
    """Its mirror image matches it well, though less well than it matches itself."""
    return attrs.evolve(image, data=0.75 * image.data + 0.25 * image.data[::-1])


@pytest.mark.parametrize(
    "flip",
    [
        np.diag([-1.0, 1, 1, 1]),
        np.diag([1.0, 1, -1, 1]),
        rigid([4, -3, 7], [6, -5, 4]) @ np.diag([-1, 1, 1, 1]),
    ],
)
def test_a_mirrored_aux_is_refused(head, scan, flip):
    with pytest.raises(MpflowError, match=r"^aux\.nii: it does not match .* seems mirrored"):
        align(moved(head["t1"], flip), scan)


@pytest.mark.parametrize("box", [np.s_[:, :, :], np.s_[16:72, 24:80, 36:58]])
def test_a_nearly_symmetric_head_is_told_from_its_mirror_image(head, box):
    t1, t2 = (cut(nearly_symmetric(head[contrast]), box) for contrast in ("t1", "t2"))
    scan = coarse(t2, (1, 1, 2))
    assert find_motion(t1, scan).confirmed
    with pytest.raises(MpflowError, match="seems mirrored"):
        find_motion(attrs.evolve(t1, data=t1.data[::-1]), scan)


def test_a_symmetric_head_is_not_called_mirrored(head):
    t1, flair = (attrs.evolve(i, data=i.data + i.data[::-1]) for i in (head["t1"], head["flair"]))
    assert not find_motion(t1, coarse(flair, (1, 1, 2), noise=200)).moved


def shrunk(image, size):
    return attrs.evolve(image, affine=np.diag([size, size, size, 1]) @ image.affine)


@pytest.mark.parametrize("size", [0.55, 0.1])
def test_a_small_head_is_registered_and_covered_as_an_adult_is(head, scan, size):
    t1, tissue = head["t1"], head["t2"].data > 200
    stripped = shrunk(attrs.evolve(t1, data=t1.data * head.brain), size)
    motion, small = rigid([-12, 9, 8], size * np.array([9, 12, -10])), shrunk(scan, size)
    aligned = align(moved(stripped, motion), small, grid_of(stripped))
    assert error_mm(aligned, motion, small) < 0.15 * size
    assert aligned.findings["same_head"] == "yes"
    assert aligned.findings["shift_mm"] == pytest.approx(18 * size, rel=0.03)
    assert aligned.coverage[tissue & ~head.brain].mean() < 0.05
    assert aligned.coverage[head.brain].all()
    with pytest.raises(MpflowError, match="does not match"):
        align(shrunk(head_phantom(WHOLE, 2.0, seed=1)["t1"], size), small)


def test_only_a_whole_head_or_fine_voxels_make_a_head_small(head, slab, block):
    t1 = head["t1"]
    top, corner = cut(t1, np.s_[:, :, 68:]), cut(t1, np.s_[:30, :40, 45:])
    for part in t1, top, corner, slab["t1"], block["t1"], shrunk(block["t1"], 0.5):
        assert relative_head_size(part) == 1
    for part in t1, slab["t1"], block["t1"]:
        assert relative_head_size(shrunk(part, 0.1)) == pytest.approx(0.1, rel=0.15)


def stack(image, axes, tilt, motion):
    """5 mm slices of a 100 mm cube. The header has the tilt, and not the head's motion."""
    planned = (
        tilt @ from_matvec(2.0 * np.eye(3), [-49] * 3)[:, [*axes, 3]] @ np.diag([1, 1, 0.5, 1])
    )
    mapping = np.linalg.solve(image.affine, motion @ planned)
    data = ndimage.affine_transform(image.data, mapping, output_shape=(50, 50, 100), order=1)
    return coarse(Image(data, planned), (1, 1, 5))


@pytest.mark.parametrize(("first", "second"), [("t2", "t2"), ("t2", "flair"), ("flair", "t1")])
def test_thick_stacks_in_different_planes_are_registered(head, first, second):
    motion = rigid([1.2, -1, 1.2], [1, -1.4, 1])
    coronal = stack(head[first], (0, 2, 1), np.eye(4), np.eye(4))
    sagittal = stack(head[second], (1, 2, 0), rigid([5, 5, -4], [0, 1, 0]), motion)
    gaps = apply_affine(
        find_motion(sagittal, coronal).motion - np.linalg.inv(motion), 40 * np.eye(3)
    )
    assert np.linalg.norm(gaps, axis=1).max() < 0.5


def test_a_thick_stack_of_another_head_is_refused(head):
    stranger = stack(head_phantom(WHOLE, 2.0, seed=1)["t1"], (1, 2, 0), np.eye(4), np.eye(4))
    with pytest.raises(MpflowError, match="another head"):
        find_motion(stranger, stack(head["t2"], (0, 1, 2), np.eye(4), np.eye(4)))


@pytest.mark.parametrize("register", [True, False])
def test_a_distant_or_empty_aux_is_refused(head, scan, register):
    distant = moved(head["t1"], rigid([0, 0, 0], [0, 1000, 0]))
    with pytest.raises(MpflowError, match=r"^aux\.nii: it hardly overlaps .* (99|100)\d mm"):
        align(distant, scan, register=register)
    empty = Image(np.zeros(WHOLE, np.float32), head["t1"].affine, "aux.nii")
    with pytest.raises(MpflowError, match=r"^aux\.nii: it holds no signal"):
        align(empty, scan, register=register)


def test_the_pooled_match_sees_a_contrast_that_rises_and_falls_with_the_other(head):
    t1 = stack(head["t1"], (1, 2, 0), np.eye(4), np.eye(4))
    pair = Pair.of(t1, t1)
    level = pair.moving_level
    patches = choose_patches(pair.fixed_level, level, np.eye(4))
    centred = patches.values - patches.values.mean((1, 2), keepdims=True)
    folded = attrs.evolve(patches, values=centred**2)
    assert match(folded, level, np.eye(4)) < 0.6
    assert pooled_match(folded, level, np.eye(4)) > 0.95
    assert pooled_match(folded, level, rigid([0, 0, 0], [7, 6, 8])) < 0.15
