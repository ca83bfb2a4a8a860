"""NIfTI, MGZ and in-memory images, as users store them, and damaged ones."""

import gzip
import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from mpflow.errors import MpflowError
from mpflow.scans.read import read_image, read_scan

DATA = np.random.default_rng(0).uniform(1, 100, (12, 10, 6)).astype(np.float32)
AFFINE = from_matvec(euler2mat(0.2, -0.1, 0.3) * [-0.9, 1.1, 5], [10, -20, 30])


def save(path, data=DATA, affine=AFFINE, kind=nib.Nifti1Image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(kind(data, affine, **options), path)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.nii", {}),
        ("données v1.2.nii.gz", {}),
        ("A.NII.GZ", {}),
        ("a.nii", {"kind": nib.Nifti2Image}),
        ("a.mgz", {"kind": nib.MGHImage}),
        ("a.hdr", {"kind": nib.Nifti1Pair}),
        ("a.nii", {"dtype": "i2"}),
        ("a.nii", {"header": nib.Nifti1Header(endianness=">")}),
        ("a.nii", {"data": DATA[..., None, None].astype(float)}),
        ("a.nii", {"data": DATA * np.complex64(np.exp(2j))}),
    ],
)
def test_every_form_gives_the_same_image(tmp_path, name, options):
    path = str(save(tmp_path / name, **options))
    for image in (read_scan(path), read_scan(nib.load(path))):
        np.testing.assert_allclose(image.data, DATA, atol=2e-3)
        np.testing.assert_allclose(image.affine, AFFINE, atol=1e-4)
        assert image.data.dtype == np.dtype("=f4")
        assert image.data.flags.writeable
    assert read_scan(path).source == path


@pytest.mark.parametrize(("unit", "size"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_the_sform_wins_and_is_in_the_header_unit(tmp_path, unit, size):
    stored = nib.Nifti1Image(DATA, np.diag([size, size, size, 1]) @ AFFINE)
    stored.set_qform(np.eye(4), "scanner", update_affine=False)
    stored.header.set_xyzt_units(unit, "sec")
    nib.save(stored, tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").header["qform_code"] == 1
    np.testing.assert_allclose(read_image(tmp_path / "a.nii").affine, AFFINE, atol=1e-4)


def test_values_that_are_not_finite_are_background_and_the_caller_keeps_them():
    given = DATA.copy()
    given[0, 0, :3] = np.nan, np.inf, -np.inf
    for source in (given, nib.Nifti1Image(given, AFFINE), np.ma.masked_invalid(given)):
        image = read_scan(source)
        np.testing.assert_array_equal(image.data, np.where(np.isfinite(given), DATA, 0))
        assert not np.shares_memory(image.data, given)
    assert np.isnan(given[0, 0, 0])


def test_an_array_has_no_position_and_any_strides():
    image = read_scan(DATA[::-1, :, 0])
    np.testing.assert_array_equal(image.data, DATA[::-1, :, :1])
    np.testing.assert_array_equal(image.affine, np.eye(4))
    assert min(image.data.strides) > 0  # torch takes no others
    assert not image.positioned
    assert read_scan(image) is image


def test_a_header_with_neither_form_gives_no_position(tmp_path):
    assert read_image(save(tmp_path / "a.nii")).positioned
    assert not read_image(save(tmp_path / "a.nii", affine=None)).positioned


def test_a_change_to_a_loaded_image_is_seen(tmp_path):
    loaded = nib.load(save(tmp_path / "sub-01_T2w.nii.gz"))
    loaded.get_fdata()[0] = 7
    assert (read_image(loaded).data[0] == 7).all()
    assert read_image(loaded).contrast == "t2"


def test_an_empty_label_map_is_an_image_but_not_a_scan(tmp_path):
    path = save(tmp_path / "blank.nii", DATA * 0)
    assert not read_image(path).data.any()
    with pytest.raises(MpflowError, match=r"blank\.nii: it holds no signal"):
        read_scan(path)


def with_header(**fields):
    header = nib.Nifti1Image(DATA, AFFINE).header
    for key, value in (fields | {"vox_offset": 352}).items():
        header[key] = value
    return header.binaryblock + bytes(4) + DATA.tobytes("F")


def with_a_flipped_bit():
    packed = bytearray(gzip.compress(with_header(), compresslevel=0))
    packed[1000] ^= 1
    return bytes(packed)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii.gz", None, "no such file"),
        ("a.nii.gz", b"", "empty"),
        ("a.nii", b"on the other disk\n" * 40, "not a NIfTI"),
        ("a.txt", b"on the other disk\n" * 40, "not a format"),
        ("a.mgz", b"on the other disk\n" * 40, "not a NIfTI|damaged"),
        ("a.nii", with_header()[:900], "truncated"),
        ("a.nii.gz", gzip.compress(with_header())[:2000], "truncated"),
        ("a.nii.gz", with_a_flipped_bit(), "damaged"),
        ("a.nii", with_header(dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "too large"),
        ("a.nii", with_header(dim=[4, 12, 10, 2, 3, 1, 1, 1]), "3 volumes"),
        ("a.nii", with_header(dim=[3, 12, 0, 6, 1, 1, 1, 1]), "no data"),
        ("a.nii", with_header(datatype=128, bitpix=24), "colour"),
        ("a.nii", with_header(srow_z=0), "degenerate"),
        ("a.nii", with_header(srow_x=np.nan), "not a finite number"),
        ("a.nii", with_header(xyzt_units=1), "spatial unit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(MpflowError, match=f"{name}: .*({cause})"):
        read_scan(tmp_path / name)


def test_analyze_is_refused_as_its_left_and_right_are_unknown(tmp_path):
    with pytest.raises(MpflowError, match="orientation"):
        read_scan(save(tmp_path / "a.img", kind=nib.AnalyzeImage))


AXIAL, SAGITTAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("spacing", "thickness", "others", "axis"),
    [
        ((1, 1, 5), 4, {}, 2),
        ((1, 6.6, 1), 3, {}, 1),  # every second slice was dropped
        ((5, 1, 1), 4, {"SliceEncodingDirection": "k"}, 0),  # reoriented since
        ((3, 3, 3), 2.5, {"SliceEncodingDirection": "j-"}, 1),
        ((3, 3, 3), 2.5, {"ImageOrientationPatientDICOM": SAGITTAL}, 0),
        ((4, 4, 2), 2, {"SpacingBetweenSlices": 2}, 2),
        ((4, 4, 2), 2, {"SpacingBetweenSlices": "n/a"}, 2),
        ((3, 3, 3), 2.5, {"ImageOrientationPatientDICOM": list(map(str, SAGITTAL))}, 0),
        ((1, 1, 1), 5, {}, None),
        ((1, 1, 3), 5, {"SpacingBetweenSlices": 5.5, "ImageOrientationPatientDICOM": AXIAL}, None),
        ((1, 1, 3), 1, {}, None),
        ((0.5, 0.5, 3), 1.2, {"MRAcquisitionType": "3D"}, None),
    ],
)
def test_a_sidecar_thickness_goes_to_the_slice_axis_unless_resampled(
    tmp_path, spacing, thickness, others, axis
):
    (tmp_path / "a v1.2.json").write_text(json.dumps({"SliceThickness": thickness, **others}))
    image = read_image(save(tmp_path / "a v1.2.nii.gz", affine=np.diag([*spacing, 1])))
    assert image.thickness == tuple(thickness if a == axis else None for a in range(3))
    assert bool(image.notes) == (axis is None)


def test_sidecars_are_inherited_within_a_dataset(tmp_path):
    path = save(tmp_path / "sub-01/anat/sub-01_acq-fast_T2w.nii")
    for name, thickness in {"T2w": 3, "acq-fast_T2w": 4, "acq-slowest_T2w": 2, "T1w": 2}.items():
        (tmp_path / f"{name}.json").write_text(f'{{"SliceThickness": {thickness}}}')
    assert read_image(path).thickness[2] is None
    (tmp_path / "dataset_description.json").write_text("{}")
    assert read_image(path).thickness[2] == 4
    path.with_suffix(".json").write_text('{"SliceThickness": "4.5"}', encoding="utf-16")
    assert read_image(path).thickness[2] == 4.5


@pytest.mark.parametrize("text", ['{"SliceThickness": "4,5"}', '{"SliceThickness": -1}', "[]", "{"])
def test_a_bad_sidecar_is_refused_by_name(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(MpflowError, match=r"a\.json: "):
        read_image(save(tmp_path / "a.nii"))


def test_reading_nifti_loads_no_library_of_another_format(tmp_path):
    code = (
        "import sys; from mpflow.scans.read import read_scan; read_scan(sys.argv[1]);"
        "print(*{'SimpleITK', 'h5py', 'torch'} & set(sys.modules))"
    )
    call = [sys.executable, "-c", code, save(tmp_path / "a.nii.gz")]
    assert subprocess.run(call, capture_output=True, text=True, check=True).stdout.split() == []
