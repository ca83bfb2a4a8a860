"""A real visit of seven thick stacks, with nothing simulated, against release 0.1.0."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from benchmarks.processes import run
from mpflow.data.phantom import head_phantom
from mpflow.scans.write import write_image

GIGABYTES, DECIBELS = 3, 0.3
THICKNESS = 5  # mm, of the coronal T2's slices


@pytest.fixture
def stacks(data):
    if not (files := sorted(data.glob("visit/sub-*/anat/*.nii.gz"))):
        pytest.skip(f"needs {data / 'visit'}")
    return {file.name.partition("_acq-")[2].removesuffix(".nii.gz"): file for file in files}


def prediction_error(result, stack, inside):
    """The mean squared error with which a volume predicts these voxels of another plane's stack.

    A rigid motion and a smooth gain are fitted for each volume afresh.
    """
    volume, voxels = ndimage.spline_filter(result.get_fdata()), np.argwhere(inside)
    points, truth = apply_affine(stack.affine, voxels), stack.get_fdata()[inside]
    centre, normal = points.mean(0), stack.affine[:3, 2] / stack.header.get_zooms()[2]
    x, y, z = ((points - centre) / 100).T
    shading = np.column_stack([x * 0 + 1, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z])

    def errors(motion, some):
        turn = Rotation.from_rotvec(motion[:3], degrees=True).as_matrix()
        to_volume = np.linalg.solve(result.affine, from_matvec(turn, centre + motion[3:]))
        seen = 0
        for depth in np.arange(-THICKNESS, THICKNESS + 1):  # a Gaussian slice profile
            places = apply_affine(to_volume, points[some] - centre + depth * normal).T
            values = ndimage.map_coordinates(volume, places, prefilter=False, mode="nearest")
            seen += 2 ** (-4 * (depth / THICKNESS) ** 2) * values
        design = shading[some] * seen[:, None]
        return design @ np.linalg.lstsq(design, truth[some])[0] - truth[some]

    few = slice(None, None, 37)
    motion = least_squares(lambda step: errors(step - 1, few), np.ones(6), diff_step=0.02).x - 1
    return np.mean(errors(motion, slice(None)) ** 2)


def test_a_stack_that_was_left_out_is_predicted(stacks, release, tmp_path, figure):
    left_out, axial = nib.load(stacks.pop("cor_T2w")), nib.load(stacks["ax_T2w"])
    run("mpflow", "visit", *stacks.values(), "--reference", stacks["ax_T2w"], "-o", tmp_path)
    guide = "--aux", stacks["sag_ce-gad_T1w"]
    release("reconstruct", stacks["ax_T2w"], *guide, "-o", tmp_path / "old.nii")

    # Inside the head, without its scalp, and more than a slice from the axial stack's ends.
    values = left_out.get_fdata()
    in_plane = np.ones((3, 3, 1))
    head = ndimage.binary_closing(values > 0.12 * np.quantile(values, 0.995), in_plane, 8)
    head = ndimage.binary_erosion(ndimage.binary_fill_holes(head, in_plane), in_plane, 12)
    to_axial = np.linalg.solve(axial.affine, left_out.affine)
    depth = apply_affine(to_axial, np.moveaxis(np.indices(values.shape), 0, -1))[..., 2]
    inside = head & (depth > 1) & (depth < axial.shape[2] - 2)

    volumes = nib.load(tmp_path / "T2w.nii.gz"), nib.load(tmp_path / "old.nii"), axial
    new, old, cubic = (10 * np.log10(prediction_error(v, left_out, inside)) for v in volumes)
    figure("left-out coronal T2: dB above release 0.1.0", old - new, f">= {DECIBELS}")
    figure("left-out coronal T2: dB above cubic interpolation", cubic - new)
    assert old - new >= DECIBELS


def test_a_visit_is_no_slower_than_its_stacks_one_by_one(
    stacks, release, tmp_path, benchmark, figure
):
    flags = "--device", "cpu", "-o"
    old = sum(
        release("reconstruct", s, *flags, tmp_path / "o.nii.gz").seconds for s in stacks.values()
    )
    new = benchmark.pedantic(run, ("mpflow", "visit", *stacks.values(), *flags, tmp_path / "out"))
    figure("a visit of seven stacks: seconds", new.seconds)
    figure("a visit: time over release 0.1.0's, unguided, one by one", new.seconds / old, "<= 1")
    figure("a visit: peak memory, GB", new.gigabytes, f"<= {GIGABYTES}")
    assert new.seconds <= old
    assert new.gigabytes <= GIGABYTES


def test_cost_grows_no_faster_than_the_number_of_stacks(tmp_path, figure):
    head, rng, files = head_phantom((100, 100, 100))["t2"], np.random.default_rng(0), []
    for index in range(12):
        axis = index % 3
        blurred = ndimage.gaussian_filter1d(head.data, 5 / 2.355, axis)
        data = blurred.take(range(index // 3 + 1, 100, 5), axis)
        grid = from_matvec(np.diag(1 + 4 * np.eye(3)[axis]), (index // 3 + 1) * np.eye(3)[axis])
        files.append(tmp_path / f"run-{index}_T2w.nii")
        write_image(files[-1], np.abs(data + rng.normal(0, 10, data.shape)), head.affine @ grid)
    few, many = (run("mpflow", "visit", *files[:n], "-o", tmp_path / f"{n}") for n in (3, 12))
    for what, before, after in zip(("time", "memory"), few, many, strict=True):
        figure(f"12 stacks against 3: {what}", after / before, "<= 4")
        assert after <= 4 * before
