"""What a visit makes, against the phantom that its stacks were simulated from."""

import json
from functools import cache

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import voxel_sizes

import mpflow
from mpflow.data.phantom import head_phantom
from tests.stacks import STILL, changed, distance, error, rigid, saved, stack, truth

MOTIONS = {
    "a_T2w": rigid((2, -1, 3), (1.5, -1, 2)),
    "b_T2w": rigid((-2, 0, 1), (-1, 2, 0)),
    "ce-gad_T1w": rigid((0, 3, -2), (2, 1, -2)),
    "T1w": STILL,
}
CONTRASTS = {"T1w": "t1", "T2w": "t2", "ce-gad_T1w": "t1"}


def quick(folder, **flags):
    return mpflow.visit(folder, recipe="interpolate", **flags)


@pytest.fixture(scope="module")
def visited(tmp_path_factory):
    """A sharp T1, two T2s in other units, and a thick T1. Some are oblique or left-handed."""
    root = tmp_path_factory.mktemp("visit")
    oblique = stack("t2", 1, tilt=rigid((10, 0, -6)), motion=MOTIONS["b_T2w"])
    saved(
        root / "in",
        T1w=stack("t1", thick=1).slicer[::-1],
        a_T2w=changed(stack("t2", motion=MOTIONS["a_T2w"]), lambda data: 3 * data),
        b_T2w=oblique.slicer[:, :, ::-1],
        **{"ce-gad_T1w": stack("t1", 0, tilt=rigid((0, 7, 5)), motion=MOTIONS["ce-gad_T1w"])},
    )
    return root, mpflow.visit(root / "in", root / "out", recipe="fast")


def test_each_contrast_is_written_on_the_grid_of_the_sharpest(visited):
    root, result = visited
    files = {path.relative_to(root / "out").as_posix() for path in root.glob("out/**/*.*")}
    assert files == {
        *(f"{label}.nii.gz" for label in CONTRASTS),
        *(f"transforms/{name}.tfm" for name in MOTIONS),
        *("report.html", "visit.mpflow.json"),
    }
    sharp = nib.load(root / "in/T1w.nii.gz")
    for label in CONTRASTS:
        image = nib.load(root / f"out/{label}.nii.gz")
        assert image.shape == sharp.shape
        np.testing.assert_allclose(image.affine, sharp.affine, atol=1e-5)
    np.testing.assert_array_equal(result.volumes["T1w"].data, sharp.get_fdata())


@pytest.mark.parametrize(
    ("label", "name", "gain"), [("T2w", "a_T2w", 3), ("ce-gad_T1w", "ce-gad_T1w", 1)]
)
def test_a_contrast_is_in_its_first_stacks_units_and_beats_interpolation(
    visited, label, name, gain
):
    _, result = visited
    contrast, inner = CONTRASTS[label], np.s_[8:-8, 8:-8, 8:-8]
    plain = mpflow.reconstruct(stack(contrast), recipe="interpolate").image
    assert error(result.images[label], contrast, gain, inner) < 0.8 * error(
        plain, contrast, 1, inner
    )
    assert result.record["contrasts"][label]["stacks"][0] == name


@pytest.mark.parametrize("name", MOTIONS)
def test_simpleitk_puts_each_input_on_the_result_with_its_transform(visited, name):
    root, result = visited
    label = "T2w" if "T2w" in name else name
    moving, fixed = (sitk.ReadImage(root / f) for f in (f"in/{name}.nii.gz", f"out/{label}.nii.gz"))

    def likeness(transform):
        moved = sitk.Resample(moving, fixed, transform, sitk.sitkBSpline)
        pair = [sitk.GetArrayFromImage(i)[10:-10, 10:-10, 10:-10].ravel() for i in (moved, fixed)]
        return np.corrcoef(pair)[0, 1]

    written = likeness(sitk.ReadTransform(root / f"out/transforms/{name}.tfm"))
    assert written > 0.88
    assert name == "T1w" or likeness(sitk.Transform()) < written - 0.1
    [found] = (series.motion for series in result.series if series.name == name)
    assert distance(found, MOTIONS[name]) < 0.6


def test_the_record_replays_the_visit(anat, tmp_path):
    first = mpflow.visit(anat, tmp_path / "out", recipe="fast", voxel=2)
    again = mpflow.visit(anat, recipe=tmp_path / "out/visit.mpflow.json")
    assert json.loads((tmp_path / "out/visit.mpflow.json").read_text())["contrasts"]["T2w"][
        "sha256"
    ]
    for label, volume in first.volumes.items():
        np.testing.assert_array_equal(again.volumes[label].data, volume.data)


@pytest.mark.parametrize("voxel", [0.7, 2.5])
def test_voxels_are_exactly_as_large_as_asked(anat, voxel):
    images = quick(anat, voxel=voxel).images
    for image, contrast in ((images["T2w"], "t2"), (images["FLAIR"], "flair")):
        assert voxel_sizes(image.affine) == pytest.approx([voxel] * 3)
        assert image.shape == (round(48 / voxel),) * 3
        assert error(image, contrast) < 0.6 * truth(contrast).std()


def test_the_result_lies_where_the_reference_does_even_if_that_is_not_the_first_stack(tmp_path):
    motion = rigid(shift=(0.3, 0, 0.3))  # too small for registration to act on
    folder = saved(tmp_path, a_T2w=stack("t2", motion=motion), b_T2w=stack("t2", 1))
    result = quick(folder, reference=folder / "b_T2w.nii.gz")
    first, reference = (series.motion for series in result.series)
    assert distance(reference, STILL) < 0.01
    assert distance(first, motion) < 0.2


@pytest.mark.parametrize("upper", [7, 5])
def test_two_slabs_are_joined_and_what_neither_measured_is_zero(tmp_path, upper):
    whole = stack("t2")
    slabs = {"a_T2w": whole.slicer[:, :, 1:6], "b_T2w": whole.slicer[:, :, upper:]}
    result = mpflow.visit(saved(tmp_path, T1w=stack("t1", thick=1), **slabs), recipe="fast")
    image = result.images["T2w"]
    measured = np.isin(np.arange(48) // 4, [*range(1, 6), *range(upper, 12)])
    np.testing.assert_array_equal(image.get_fdata().any((0, 1)), measured)
    plain = mpflow.reconstruct(whole, recipe="interpolate").image
    for z in np.flatnonzero(measured).reshape(-1, 4):
        part = np.s_[4:-4, 4:-4, z]
        assert error(image, "t2", part=part) < 1.1 * error(plain, "t2", part=part)


def test_a_cropped_sharp_scan_is_joined_with_a_whole_thick_one(tmp_path):
    folder = saved(tmp_path, a_T1w=stack("t1"), b_T1w=stack("t1", thick=1).slicer[:, :, :20])
    image = mpflow.visit(folder, recipe="fast").images["T1w"]
    sharp, thick = (error(image, "t1", part=np.s_[4:-4, 4:-4, z : z + 10]) for z in (4, 32))
    assert sharp < 0.6 * thick < 0.3 * truth("t1").std()


def test_a_sharp_scan_from_another_visit_guides_and_is_not_copied(tmp_path):
    earlier = stack("t2", thick=1, motion=rigid((4, -3, 5), (3, -4, 2)))
    guide = saved(tmp_path / "earlier", T2w=earlier) / "T2w.nii.gz"
    folder = saved(tmp_path / "now", a_T2w=stack("t2"))
    alone, helped = (mpflow.visit(folder, aux=aux, recipe="fast") for aux in ((), guide))
    assert helped.record["contrasts"]["T2w"]["stacks"] == ["a_T2w"]
    assert helped.record["contrasts"]["T2w"]["guides"] == ["T2w+2"]
    assert error(helped.images["T2w"], "t2") < 0.9 * error(alone.images["T2w"], "t2")


@cache
def wide(contrast, seed=0):
    """It takes more than a small block to tell two heads apart across contrasts."""
    image = head_phantom((80, 96, 24), 2, seed)[contrast]
    return nib.Nifti1Image(image.data, image.affine)


@pytest.mark.parametrize(("odd", "contrast"), [("a_T2w", "t2"), ("c_T2w", "t2"), ("T1w", "t1")])
def test_another_heads_scan_is_left_out_and_the_rest_go_on(tmp_path, odd, contrast):
    folder = saved(tmp_path, b_T2w=wide("t2"), FLAIR=wide("flair"), **{odd: wide(contrast, 1)})
    result = quick(folder, voxel=2)
    assert list(result.left_out) == [odd]
    assert "another head" in result.left_out[odd]
    assert set(result.volumes) == {"T2w", "FLAIR"}
    if odd == "T1w":
        assert "--set register=false" in result.left_out[odd]
        assert not quick(folder, voxel=2, settings=["register=false"]).left_out


def test_a_z_scored_scan_is_registered_and_keeps_its_units(tmp_path):
    moved = stack("t2", 1, motion=MOTIONS["a_T2w"])
    folder = saved(tmp_path, T1w=stack("t1"), T2w=changed(moved, lambda data: (data - 400) / 200))
    result = quick(folder, reference="T1w")
    assert distance(result.series[1].motion, MOTIONS["a_T2w"]) < 1
    image = changed(result.images["T2w"], lambda data: 200 * data + 400)
    assert error(image, "t2") < 0.6 * truth("t2").std()
