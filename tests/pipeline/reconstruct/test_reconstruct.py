"""The main job, from Python."""

import json
import os

import attrs
import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

import mpflow
from mpflow import MpflowError
from mpflow.scans.write import write_image


def psnr(volume, truth, region=...):
    return 10 * np.log10(truth.max() ** 2 / np.mean((volume - truth)[region] ** 2))


@pytest.fixture(scope="module")
def scan(block):
    return mpflow.simulate(block["t2"], recipe="thick5").scan


@pytest.fixture(scope="module")
def guided(scan, block):
    return mpflow.reconstruct(scan, block["t1"])


@pytest.fixture
def files(scan, block, tmp_path):
    for name, image in {"scan": scan, "aux": block["t1"]}.items():
        write_image(tmp_path / f"{name}.nii.gz", image.data, image.affine)
    return tmp_path / "scan.nii.gz", tmp_path / "aux.nii.gz"


@pytest.mark.parametrize("recipe", ["sr4", "kspace4"])
def test_guided_beats_unguided_beats_interpolation(slab, recipe):
    scan = mpflow.simulate(slab["t2"], recipe=recipe).scan
    runs = [(None, "interpolate"), (None, "default"), (slab["t1"], "default")]
    results = [mpflow.reconstruct(scan, aux, recipe=name).data for aux, name in runs]
    plain, unguided, guided = (psnr(r, slab["t2"].data, slab.brain) for r in results)
    assert plain + 1 < unguided < guided - 1


def test_thick_slices_land_on_the_grid_of_the_truth(guided, scan, block):
    cubic = ndimage.zoom(scan.data, (1, 1, 5), order=3, mode="reflect", grid_mode=True)
    np.testing.assert_allclose(guided.affine, block["t2"].affine, atol=1e-5)
    assert guided.data.dtype == np.float32
    assert psnr(guided.data, block["t2"].data) > psnr(cubic, block["t2"].data) + 3
    assert guided.misfit < 1.5


@pytest.mark.parametrize("factor", [1e-6, 1e4])
def test_units_carry_through_and_those_of_the_aux_do_not_matter(guided, scan, block, factor):
    scaled = attrs.evolve(scan, data=scan.data * np.float32(factor))
    aux = attrs.evolve(block["t1"], data=block["t1"].data / np.float32(factor))
    assert psnr(mpflow.reconstruct(scaled, aux).data / factor, guided.data) > 55


def test_a_lesion_is_kept_from_the_scan_and_not_taken_from_the_aux(slab):
    rows, cols, _ = np.indices(slab.brain.shape)
    spot = np.hypot(rows - 112, cols - 118) <= 3

    def level(in_t2, in_t1):
        t2, t1 = (
            attrs.evolve(slab[c], data=slab[c].data + np.float32(v) * spot)
            for c, v in (("t2", in_t2), ("t1", in_t1))
        )
        return (
            mpflow.reconstruct(mpflow.simulate(t2, recipe="sr4").scan, t1).data[spot].mean() / 300
        )

    plain = level(0, 0)
    assert level(300, 0) - plain > 0.65
    assert abs(level(0, -300) - plain) < 0.08


def test_an_aux_with_no_coverage_far_away_leaves_that_part_unguided(slab):
    scan = mpflow.simulate(slab["t2"], recipe="sr4").scan
    part = attrs.evolve(slab["t1"], data=slab["t1"].data[:, :120].copy())
    half, none = (mpflow.reconstruct(scan, aux).data for aux in (part, None))
    truth = slab["t2"].data
    assert psnr(half[:, :110], truth[:, :110]) > psnr(none[:, :110], truth[:, :110]) + 1
    assert psnr(half[:, 130:], truth[:, 130:]) > psnr(none[:, 130:], truth[:, 130:]) - 0.3


def test_an_operator_that_raises_is_reported_and_passed_over(scan, block, monkeypatch):
    monkeypatch.setattr("mpflow_operators.kspace.cartesian.Cartesian.recognises", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="'kspace' failed"):
        assert mpflow.reconstruct(scan).data.shape == block["t2"].data.shape


def test_arrays_need_only_their_factors(guided, scan, block):
    operator = {"name": "super-resolution", "factors": [1, 1, 5]}
    result = mpflow.reconstruct(
        scan.data,
        block["t1"].data,
        contrast="t2",
        aux_contrast="t1",
        settings={"operator": operator},
    )
    np.testing.assert_allclose(result.data, guided.data, atol=10)


def test_the_sidecar_repeats_the_run(files, tmp_path):
    flags = {"contrast": "t2", "aux_contrast": "t1", "settings": ["sampler.steps=2"], "seed": 7}
    first = mpflow.reconstruct(*files, tmp_path / "out.nii.gz", **flags)
    again = mpflow.reconstruct(*files, recipe=tmp_path / "out.mpflow.json")
    record = json.loads((tmp_path / "out.mpflow.json").read_text())
    np.testing.assert_array_equal(again.data, nib.load(tmp_path / "out.nii.gz").get_fdata())
    assert record["format"] == 2
    assert record["inferred"]["noise"] == first.inferred["noise"]
    assert "noise" not in record["recipe"]  # so another scan gets its own
    assert len(record["sha256"]["unrolled.safetensors"]) == 64


def test_samples_write_a_std_map(files, tmp_path):
    result = mpflow.reconstruct(
        *files, tmp_path / "out.nii", samples=2, settings=["sampler.steps=2"]
    )
    np.testing.assert_array_equal(nib.load(tmp_path / "out_std.nii.gz").get_fdata(), result.std)
    assert result.std.mean() > 1
    with pytest.raises(MpflowError, match="same image at every draw"):
        mpflow.reconstruct(*files, samples=2, recipe="interpolate")


@pytest.mark.parametrize("which", [0, 1])
def test_an_input_is_never_overwritten_even_through_a_link(files, tmp_path, which):
    before, link = files[which].read_bytes(), tmp_path / "link.nii.gz"
    link.symlink_to(files[which])
    for output in (files[which], link):
        with pytest.raises(MpflowError, match="one of the inputs"):
            mpflow.reconstruct(*files, output)
    assert files[which].read_bytes() == before


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, os.strerror(28)), MpflowError)],
)
def test_a_failed_write_leaves_the_earlier_output(guided, tmp_path, monkeypatch, fault, raised):
    guided.save(tmp_path / "out.nii.gz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def half_write(path, *image):
        path.write_bytes(b"half")
        raise fault

    monkeypatch.setattr("mpflow.pipeline.reconstruct.result.write_image", half_write)
    other = attrs.evolve(guided, misfit=guided.misfit + 1)  # its sidecar would differ
    with pytest.raises(raised):
        other.save(tmp_path / "out.nii.gz")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("recipe", ["sr4", "kspace4", "deblur"])
def test_cuda_agrees_with_the_cpu(slab, recipe):
    scan = mpflow.simulate(slab["t2"], recipe=recipe).scan
    cpu, cuda = (
        mpflow.reconstruct(scan, slab["t1"], recipe=recipe, device=d) for d in ("cpu", "cuda")
    )
    assert psnr(cuda.data, cpu.data) > 45
