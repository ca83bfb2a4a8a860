"""DICOM series written by pydicom, against the volume that they were made from."""

import traceback

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from pydicom import uid

from mpflow.errors import MpflowError
from mpflow.scans.read import read_scan
from tests.scans.formats.dicom_files import dataset, save

STORED = np.random.default_rng(0).integers(0, 4000, (40, 36, 5), np.uint16)
TURN, SPACING = euler2mat(0.2, -0.1, 0.3), np.array([0.8, 1.1, 5])
LPS = from_matvec(TURN * SPACING, [10, -20, 30])
RAS = np.diag([-1, -1, 1, 1]) @ LPS
SLOPES = np.array([0.5, 2, 1, 0.25, 3])
TRUTH = STORED * SLOPES - 10
SHUFFLED = [3, 0, 4, 1, 2]
PATIENT = "Phantom^Secret"


def macros(index):
    return {
        "PlanePosition": {"ImagePositionPatient": (LPS @ [0, 0, index, 1])[:3].round(4).tolist()},
        "PlaneOrientation": {"ImageOrientationPatient": TURN.T[:2].ravel().round(6).tolist()},
        "PixelMeasures": {"PixelSpacing": [1.1, 0.8], "SliceThickness": 4},
        "PixelValueTransformation": {"RescaleSlope": SLOPES[index], "RescaleIntercept": -10},
    }


def write(path, pixels, number=1, syntax=uid.ExplicitVRLittleEndian, **values):
    file = dataset(SOPClassUID=uid.MRImageStorage, Modality="MR", SeriesNumber=number)
    file.update({"PatientName": PATIENT, "SeriesDescription": PATIENT})
    file.update({"SeriesInstanceUID": f"1.2.3.{number}", **values})
    save(path, file, pixels, syntax)


def series(folder, prefix="IM", indices=SHUFFLED, **options):
    for name, index in enumerate(indices):
        geometry = {k: v for macro in macros(index).values() for k, v in macro.items()}
        write(folder / f"{prefix}{name}", STORED[..., index], **geometry | options)
    return folder


def assert_is_the_volume(image):
    np.testing.assert_allclose(image.data, TRUTH)
    np.testing.assert_allclose(image.affine, RAS, atol=1e-3)
    assert image.thickness == (None, None, 4)


SYNTAXES = [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_series_is_ordered_by_position_among_other_files(tmp_path, syntax):
    folder = series(tmp_path / "study/1", syntax=syntax)
    (folder / "notes.txt").write_text("not DICOM")
    write(folder / "capture", STORED[..., 0], 9, SOPClassUID=uid.SecondaryCaptureImageStorage)
    for source in (tmp_path, folder, folder / "IM2"):
        assert_is_the_volume(read_scan(source))


def test_simpleitk_finds_the_same_geometry(tmp_path):
    peer = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series(tmp_path))))
    corner = (read_scan(tmp_path).affine @ [39, 35, 4, 1])[:3] * [-1, -1, 1]
    np.testing.assert_allclose(corner, peer.TransformIndexToPhysicalPoint((39, 35, 4)), atol=1e-3)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_lossless_jpeg_gives_the_stored_values(tmp_path, codec):
    for path in list(series(tmp_path).iterdir()):
        file = pydicom.dcmread(path)
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.SetFileName(str(path))
        writer.SetUseCompression(True)
        writer.SetCompressor(codec)
        writer.Execute(sitk.GetImageFromArray(file.pixel_array))
        packed = pydicom.dcmread(path)
        assert packed.file_meta.TransferSyntaxUID.is_compressed
        file["PixelData"] = packed["PixelData"]
        file.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
        file.save_as(path)
    assert_is_the_volume(read_scan(tmp_path))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_each_enhanced_frame_has_its_own_position_and_rescale(tmp_path, syntax):
    def group(index, *names):
        return dataset(**{f"{n}Sequence": [dataset(**macros(index)[n])] for n in names})

    write(
        tmp_path / "enhanced.dcm",
        STORED[..., SHUFFLED],
        syntax=syntax,
        SOPClassUID=uid.EnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[group(0, "PlaneOrientation", "PixelMeasures")],
        PerFrameFunctionalGroupsSequence=[
            group(index, "PlanePosition", "PixelValueTransformation") for index in SHUFFLED
        ],
    )
    assert_is_the_volume(read_scan(tmp_path / "enhanced.dcm"))


def test_files_without_a_preamble_are_read(tmp_path):
    for path in series(tmp_path, syntax=uid.ImplicitVRLittleEndian).iterdir():
        pydicom.dcmwrite(
            path, dataset(**{e.keyword: e.value for e in pydicom.dcmread(path)}), implicit_vr=True
        )
        assert b"DICM" not in path.read_bytes()
    assert_is_the_volume(read_scan(tmp_path))


def test_one_slice_is_as_deep_as_it_is_thick(tmp_path):
    image = read_scan(series(tmp_path, indices=[0]))
    np.testing.assert_allclose(image.affine[:3, 2], RAS[:3, 2] * 4 / 5, atol=1e-4)


@pytest.mark.parametrize("other", [{"number": 2}, {"EchoTime": 90}])
def test_several_series_are_listed_and_a_file_chooses(tmp_path, other):
    series(series(tmp_path), "OTHER", [0, 1], **other)
    with pytest.raises(MpflowError, match=r"(?s)2 series.*40 × 36 × 5.*IM0.*× 2.*OTHER0") as caught:
        read_scan(tmp_path)
    assert "Secret" not in str(caught.value)
    assert_is_the_volume(read_scan(tmp_path / "IM3"))


def test_phase_images_are_set_aside(tmp_path):
    series(series(tmp_path), "PHASE", ImageType=["ORIGINAL", "PRIMARY", "P"])
    assert_is_the_volume(read_scan(tmp_path))
    with pytest.raises(MpflowError, match="pass the magnitude"):
        read_scan(tmp_path / "PHASE0")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"indices": [0, 1, 3, 4]}, "missing after slice 2"),
        ({"indices": [0, 1, 1, 2]}, "repeat another's position"),
        ({"indices": []}, "no DICOM image"),
        ({"ImagePositionPatient": None}, "states no position"),
        ({"ImageOrientationPatient": [0] * 6}, "voxel size"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "ND", "MOSAIC"]}, "mosaic"),
    ],
)
def test_a_series_that_is_no_volume_is_refused(tmp_path, options, cause):
    with pytest.raises(MpflowError, match=cause):
        read_scan(series(tmp_path, **options))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_an_end_slice_cut_anywhere_is_not_dropped_silently(tmp_path, syntax):
    last = series(tmp_path, indices=[0, 1], syntax=syntax) / "IM1"
    whole = last.read_bytes()
    for length in [*range(132, 900, 13), len(whole) - 100]:
        last.write_bytes(whole[:length])
        with pytest.raises(MpflowError, match=r"IM1: .*truncated"):
            read_scan(tmp_path)


def test_a_header_value_is_never_quoted(tmp_path):
    path = series(tmp_path, EchoTime="123456") / "IM0"
    path.write_bytes(path.read_bytes().replace(b"123456", b"Secret"))
    with pytest.raises(MpflowError, match="IM0") as caught:
        read_scan(tmp_path)
    assert "Secret" not in "".join(traceback.format_exception(caught.value))
