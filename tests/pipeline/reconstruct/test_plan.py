"""A recipe, its `when` tables, the flags and the scan become one plan, and that plan runs."""

import hashlib
import json
import pickle
from pathlib import Path

import attrs
import numpy as np
import pytest

import mpflow
import mpflow_flow
from mpflow import MpflowError
from mpflow.data.phantom import head_phantom
from mpflow.recipe import component, load_recipe
from mpflow.scans.write import write_image

HEAD = head_phantom((32, 24, 24))
WEIGHTS = Path(mpflow_flow.__file__).with_name("weights")
DRAW = ["sampler=draw", "sampler.steps=2", "views=1"]


@pytest.fixture(scope="module")
def scan():
    """Slices 4 mm thick."""
    return mpflow.simulate(HEAD["t2"], settings=["operator.factors=[1,1,4]"]).scan


def interpolated(scan, *settings):
    return mpflow.reconstruct(scan, recipe="interpolate", settings=settings)


def test_another_sampler_takes_the_flow_stage(scan):
    chosen, stated = (
        mpflow.reconstruct(scan, settings=DRAW + more) for more in ([], ["prior.stage=flow"])
    )
    assert chosen.plan.recipe.prior.stage == "flow"
    np.testing.assert_array_equal(chosen.data, stated.data)


@pytest.mark.parametrize("sampler", ["sampler=draw", "sampler=dps", "sampler.renoise=1"])
def test_the_unrolled_weights_are_refused_with_another_sampler(scan, sampler):
    with pytest.raises(MpflowError, match="unrolled weights suit only"):
        mpflow.reconstruct(scan, settings=[sampler, "prior.stage=unrolled"])


@pytest.mark.parametrize(
    ("settings", "stages"),
    [
        ([], {"unrolled"}),
        (DRAW, {"flow"}),
        (["when.super-resolution.prior.stage=flow"], {"flow"}),
        (["when.kspace.prior.stage=flow"], {"unrolled"}),
        (["sampler=interpolate"], set()),
    ],
)
def test_the_sidecar_hashes_the_weights_that_ran(scan, tmp_path, settings, stages):
    settings = [*settings, "operator.profile=box"]  # so that no network reads the profile
    mpflow.reconstruct(scan, output=tmp_path / "out.nii", settings=settings)
    paths = [WEIGHTS / f"{stage}.safetensors" for stage in stages]
    wanted = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    assert json.loads((tmp_path / "out.mpflow.json").read_text())["sha256"] == wanted


def test_a_when_table_applies_to_its_operator_alone(scan):
    special, general, other = (
        mpflow.reconstruct(scan, recipe="fast", settings=[f"{where}noise=77"])
        for where in ("when.super-resolution.", "", "when.kspace.")
    )
    assert special.inferred["noise"] == 77 != other.inferred["noise"]
    np.testing.assert_array_equal(special.data, general.data)
    assert not np.array_equal(special.data, other.data)


def test_a_stated_contrast_is_replayed_on_its_own_scan_alone(scan, tmp_path):
    own, other = tmp_path / "a_T1w.nii", tmp_path / "b_T1w.nii"
    write_image(own, scan.data, scan.affine)
    write_image(other, scan.data[::-1], scan.affine)
    first = mpflow.reconstruct(own, output=tmp_path / "out.nii", recipe="fast", contrast="t2")
    again, elsewhere = (
        mpflow.reconstruct(path, recipe=tmp_path / "out.mpflow.json") for path in (own, other)
    )
    np.testing.assert_array_equal(again.data, first.data)
    assert not np.array_equal(mpflow.reconstruct(own, recipe="fast").data, first.data)
    assert (again.inferred["contrast"], elsewhere.inferred["contrast"]) == ("t2", "t1")
    np.testing.assert_array_equal(elsewhere.data, mpflow.reconstruct(other, recipe="fast").data)


@attrs.frozen
class Darkness:
    """A guidance that no plugin registers."""

    def bind(self, context):
        return lambda slices: slices.square().mean((1, 2))


@pytest.mark.parametrize("prior", ["registered", "made in Python", "by name"])
def test_a_guidance_is_refused_as_a_prior(scan, prior):
    table = {"name": "nmi"}
    given, cause = {
        "registered": (component("guidance", table), "is a guidance, and not a prior"),
        "made in Python": (Darkness(), "Darkness cannot serve as a prior"),
        "by name": (table, "unknown prior 'nmi'"),
    }[prior]
    with pytest.raises(MpflowError, match=cause):
        mpflow.reconstruct(scan, settings={"prior": given})


@pytest.mark.parametrize(
    ("setting", "finding", "wanted"),
    [
        ("voxel=2", "factors", [1, 1, 2]),
        ("factors=[1,2,3]", "factors", [1, 2, 3]),
        ("profile=sinc", "profiles", ["sinc"]),
        ("width=0.5", "thickness_mm", [2]),
    ],
)
def test_an_operator_setting_applies_to_the_inferred_operator(scan, setting, finding, wanted):
    result = interpolated(scan, f"operator.{setting}")
    named = interpolated(scan, "operator=super-resolution", f"operator.{setting}")
    assert result.inferred[finding] == wanted != interpolated(scan).inferred[finding]
    np.testing.assert_array_equal(result.data, named.data)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("operator.voxl=2", "unknown key 'voxl'.*did you mean 'voxel'"),
        ("operator.acceleration=2", "its operator is 'super-resolution'.*'acceleration'"),
        ("operator.fwhm=[2,2,0]", "'fwhm'.*name an operator"),
        ("operator.voxel=-1", "voxel"),
    ],
)
def test_a_misspelt_or_unfitting_operator_key_is_refused_by_name(scan, setting, cause):
    with pytest.raises(MpflowError, match=cause):
        interpolated(scan, setting)


@pytest.mark.parametrize("flag", ["contrast", "aux_contrast"])
def test_a_misspelt_contrast_is_refused_and_an_untrained_one_is_noted(scan, flag):
    def notes(name):
        options = {"recipe": "fast", "settings": ["register=false"], flag: name}
        return mpflow.reconstruct(scan, HEAD["t1"], **options).inferred.get("notes", [])

    with pytest.raises(MpflowError, match=r"'flari'.*did you mean 'flair'"):
        notes("flari")
    [note] = notes("swi")
    assert "not trained on 'swi'" in note
    assert notes("flair") == []


def test_a_when_table_of_operator_settings_is_not_held_against_another_operator(scan):
    special = ["when.super-resolution.operator.profile=sinc", "when.blur.operator.fwhm=[2,2,0]"]
    assert interpolated(scan, *special).inferred["profiles"] == ["sinc"]
    assert load_recipe("deblur", special).for_operator("blur").operator.fwhm == (2, 2, 0)


def test_a_stated_contrast_wins_over_a_when_table_in_a_replay(scan, tmp_path):
    options = {"recipe": "interpolate", "settings": ["when.super-resolution.contrast=flair"]}
    mpflow.reconstruct(scan, output=tmp_path / "out.nii", contrast="t1", **options)
    again = mpflow.reconstruct(scan, recipe=tmp_path / "out.mpflow.json")
    assert again.inferred["contrast"] == "t1"


def test_a_result_that_is_saved_later_hashes_the_file_as_it_was(tmp_path):
    np.save(kernel := tmp_path / "kernel.npy", np.ones((3, 3)))
    wanted = {"kernel.npy": hashlib.sha256(kernel.read_bytes()).hexdigest()}
    result = interpolated(HEAD["t2"], "operator=blur", f"operator.kernel='{kernel}'")
    np.save(kernel, np.eye(3))
    pickle.loads(pickle.dumps(result)).save(tmp_path / "out.nii")
    assert json.loads((tmp_path / "out.mpflow.json").read_text())["sha256"] == wanted
