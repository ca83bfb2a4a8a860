"""Several scans in `reconstruct`, against the phantom that they were simulated from."""

import attrs
import nibabel as nib
import numpy as np
import pytest

import mpflow
from mpflow.errors import MpflowError
from mpflow.registration.stacks import register_stacks
from mpflow.scans.read import read_image
from tests.stacks import STILL, changed, distance, error, rigid, saved, stack

MOTION = rigid((2, -1, 3), (1.5, -1, 2))


def joined(*images, recipe="fast", **flags):
    return mpflow.reconstruct(list(images), contrast="t2", recipe=recipe, **flags)


def blanked(data):
    data[:, 5] = 0
    return data


def with_dim_pass(data):
    data[:, ::2] *= 0.8
    return data


def shaded(data):
    return 2 * data * np.exp(np.linspace(-0.15, 0.15, len(data)))[:, None, None]


@pytest.fixture(scope="module")
def axial():
    return stack("t2")


@pytest.fixture(scope="module")
def coronal():
    return stack("t2", 1, tilt=rigid((5, 0, -4)), motion=MOTION)


@pytest.fixture(scope="module")
def alone(axial):
    return joined(axial)


@pytest.fixture(scope="module")
def both(axial, coronal):
    return joined(axial, coronal)


def test_two_stacks_beat_one_on_the_grid_of_the_first(alone, both):
    np.testing.assert_allclose(both.affine, alone.affine)
    assert error(both.image, "t2") < 0.75 * error(alone.image, "t2")
    assert distance(both.inferred["stacks"][1]["transform"], MOTION) < 0.2


@pytest.mark.parametrize(
    "flaw", [blanked, with_dim_pass, shaded, lambda data: (data - data.mean()) / data.std()]
)
def test_a_flawed_second_stack_helps_nearly_as_much(axial, coronal, both, flaw):
    result = joined(axial, changed(coronal, flaw))
    assert len(result.inferred["stacks"]) == 2
    assert error(result.image, "t2") < 1.15 * error(both.image, "t2")


def test_a_first_stack_that_is_z_scored_and_thick_along_its_first_axis_gives_its_units(axial, both):
    result = joined(changed(stack("t2", 0), lambda data: (data - 500) / 200), axial)
    assert error(changed(result.image, lambda d: 200 * d + 500), "t2") < 1.2 * error(
        both.image, "t2"
    )


def test_a_stack_of_half_the_head_leaves_no_seam(axial, coronal, alone):
    result = joined(axial, changed(coronal, shaded).slicer[:24])
    for start in range(16, 32, 2):
        part = np.s_[start : start + 2, 4:-4, 4:-4]
        assert error(result.image, "t2", part=part) < 1.05 * error(alone.image, "t2", part=part)


@pytest.mark.parametrize("order", [1, -1])
def test_bright_slices_at_the_end_of_a_stack_leave_no_band(axial, order):
    def band(gain):
        half = changed(stack("t2", 1).slicer[:, :8], lambda d: d * np.c_[[1] * 6 + [gain] * 2])
        image = joined(*(axial, half)[::order]).image
        return image.get_fdata()[4:-4, 24:30, 4:-4].mean()

    assert band(1.2) == pytest.approx(band(1), rel=0.03)


@pytest.mark.parametrize("recipe", ["interpolate", "dtv", "draw"])
def test_other_samplers_gain_from_a_second_stack(axial, coronal, recipe):
    settings = ["sampler.steps=4"] if recipe == "draw" else []
    small = axial.slicer[8:40, 8:40, 2:10]
    result = joined(small, coronal, recipe=recipe, settings=settings)
    baseline = error(joined(small, recipe="interpolate").image, "t2")
    assert error(result.image, "t2") < (0.85 if recipe == "dtv" else 1) * baseline


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize(("contrast", "seed"), [("t2", 1), ("t1", 0), ("flair", 0)])
def test_a_stack_of_another_head_or_contrast_does_not_fit(axial, coronal, contrast, seed, place):
    images = [read_image(axial), read_image(coronal)]
    images.insert(place, attrs.evolve(read_image(stack(contrast, 0, seed=seed)), source="odd"))
    motions, causes = register_stacks(images)
    assert list(causes) == [place]
    assert causes[place].startswith("odd: it does not")
    assert distance(list(motions.values())[1], MOTION) < 0.6


def test_a_stack_that_is_left_out_is_named_without_its_folder(axial, coronal, both, tmp_path):
    odd = saved(tmp_path / "Smith", odd=stack("t2", 0, seed=1)) / "odd.nii.gz"
    result = joined(odd, axial, coronal, output=tmp_path / "out.nii")
    [note] = result.inferred["notes"]
    assert note.startswith("left out odd.nii.gz: it does not match scan 2")
    assert "Smith" not in (tmp_path / "out.mpflow.json").read_text()
    np.testing.assert_array_equal(result.data, both.data)


def test_without_registration_no_stack_is_left_out(axial):
    images = [read_image(axial), read_image(stack("t2", 0, seed=1))]
    motions, causes = register_stacks(images, register=False)
    assert not causes
    np.testing.assert_array_equal(motions[1], STILL)


def test_scans_named_as_two_contrasts_are_refused_unless_one_is_stated(axial, coronal, tmp_path):
    files = sorted(saved(tmp_path, a_T2w=axial, b_FLAIR=coronal).iterdir())
    with pytest.raises(MpflowError, match=r"several contrasts, flair and t2; pass a guide"):
        mpflow.reconstruct(files)
    assert len(joined(*files, recipe="interpolate").inferred["stacks"]) == 2


def test_a_stack_with_no_position_is_refused(axial):
    with pytest.raises(MpflowError, match="it has no position"):
        joined(axial, nib.Nifti1Image(axial.get_fdata(), None))


def test_too_many_scans_or_guides_are_refused_before_any_is_read():
    missing = [f"missing{index}.nii" for index in range(33)]
    with pytest.raises(MpflowError, match=r"33 scans.* to 32"):
        mpflow.reconstruct(missing)
    with pytest.raises(MpflowError, match=r"33 guides.* to 32"):
        mpflow.reconstruct(missing[0], missing)


def test_a_when_table_can_turn_off_the_registration_of_stacks(axial, coronal):
    special, general = (
        joined(axial, coronal, recipe="interpolate", settings=[f"{where}register=false"])
        for where in ("when.stacks.", "")
    )
    np.testing.assert_array_equal(special.data, general.data)


@pytest.mark.parametrize("order", [1, -1])
def test_negative_fluid_that_only_one_stack_covers_does_no_harm_elsewhere(order):
    def inverted(data):
        data[36:44, 16:32, 4:8] = -600
        return data

    whole, part = stack("t1"), changed(stack("t1", 1), lambda data: 2 * data).slicer[:30]
    plain, signed = (
        joined(*[first, part][::order], settings=["register=false"]).image
        for first in (whole, changed(whole, inverted))
    )
    where = {"gain": 1 if order == 1 else 2, "part": np.s_[4:24, 4:-4, 4:-4]}
    assert error(signed, "t1", **where) < 1.15 * error(plain, "t1", **where)
