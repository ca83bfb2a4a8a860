"""DICOM as scanners and archives export it, against the volume that it was made from."""

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from mpflow.errors import MpflowError
from mpflow.scans.read import read_scan
from tests.scans.formats.dicom_files import ALL, VOLUME, dataset, enhanced, private, write_slices

needs_dcm2niix = pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is absent")
OTHER = VOLUME[::-1] + 1


@pytest.fixture
def study(tmp_path):
    """Deep enough that the search for nearby slices never meets the files of another test."""
    return tmp_path / "archive/patient/study"


def assert_reads(path, truth=VOLUME):
    image = read_scan(path)
    np.testing.assert_array_equal(image.data, truth)
    return image


def convert(folder, out):
    out.mkdir()
    subprocess.run(["dcm2niix", "-f", "s%s", "-o", out, folder], check=True, capture_output=True)
    return {path.stem: nib.load(path, mmap=False) for path in out.glob("*.nii")}


def typed(*terms):
    return {"ImageType": ["ORIGINAL", "PRIMARY", *terms]}


@pytest.mark.parametrize(
    "folders",
    [
        ["a", "a", "a", "b", "b", "b"],
        ["a", "b", "c", "a", "c", "b"],
        ["a", "a", "a", "a/more", "a/more", "."],
        ["a/1", "a/1", "a/1", "b/1", "b/1", "b/2"],
        ["a", "b", "c", "d", "e", "f"],
    ],
)
@pytest.mark.parametrize("uid_per_slice", [False, True])
def test_a_series_is_whole_from_any_of_its_folders(study, folders, uid_per_slice):
    for z, folder in enumerate(folders):
        own_uid = {"SeriesInstanceUID": f"1.2.3.5.{z}"} if uid_per_slice else {}
        write_slices(study / folder, [z], **own_uid)
    write_slices(study / "other", data=OTHER, SeriesNumber=6)
    assert "nearby folders" in assert_reads(study / folders[0] / "IM0").notes[0]
    assert_reads(study / folders[-1] / "IM5")
    assert_reads(study / folders[3])


def test_a_lost_folder_or_a_damaged_slice_in_another_is_refused(study):
    write_slices(study / "a", [0, 1])
    last = write_slices(study / "c", [4, 5]) / "IM5"
    with pytest.raises(MpflowError, match="missing after slice 2"):
        read_scan(study / "a")
    write_slices(study / "b", [2, 3])
    whole = last.read_bytes()
    for length in (0, 200, len(whole) - 10):
        last.write_bytes(whole[:length])
        with pytest.raises(MpflowError, match=r"IM5: .*truncated.*remove it"):
            read_scan(study / "a")
    last.unlink()
    assert_reads(study / "a", VOLUME[..., :5])


def test_another_version_or_patient_nearby_is_not_mixed_in(study):
    write_slices(study / "cropped", [0, 1, 2])
    write_slices(study / "edited", data=OTHER)
    write_slices(study / "stranger", [3, 4, 5], PatientID="other")
    assert "another version" in assert_reads(study / "cropped", VOLUME[..., :3]).notes[0]


def test_a_uid_for_each_slice_makes_one_volume_of_each_series(study):
    for z in ALL:
        write_slices(study, [z], SeriesInstanceUID=f"1.2.3.5.{z}", StudyInstanceUID=f"1.2.{z}")
    assert_reads(study)
    for z in ALL:
        write_slices(study, [z], OTHER, "B", SeriesNumber=6, SeriesInstanceUID=f"1.2.3.6.{z}")
    assert_reads(study / "IM2")
    assert_reads(study / "B2", OTHER)


def test_two_series_with_one_number_stay_apart(study):
    write_slices(study)
    write_slices(study, data=OTHER, prefix="B", SeriesInstanceUID="1.2.3.77")
    assert_reads(study / "B0", OTHER)


GE = {code: private("GEMS_PARM_01", 0x0043102F, "SS", code) for code in range(4)}
MARKS = [
    *(("phase", typed(*terms)) for terms in (["P", "ND"], ["P_FFE"], ["GRE", "ND", "PHASE"])),
    ("phase", {"ComplexImageComponent": "PHASE"}),
    ("phase", {"extra": GE[1]}),
    ("phase", {"extra": GE[1][1:], "syntax": uid.ImplicitVRLittleEndian}),
    ("phase", {"extra": private("Philips MR Imaging DD 001", 0x20051011, "CS", "P")}),
    ("phase", {"extra": private("SIEMENS MR SDI 02", 0x00211175, "CS", ["ORIGINAL", "P"])}),
    ("phase", {"extra": private("SIEMENS CSA HEADER", 0x00291010, "OB", b"SV10CC:ComplexAdd\0")}),
    ("real", {"extra": GE[2]}),
    ("imaginary", {"extra": GE[3]}),
    ("imaginary", typed("I_FFE", "I", "FFE")),
]


@pytest.mark.parametrize(("kind", "mark"), MARKS)
def test_the_magnitude_is_used_however_the_rest_is_marked(study, kind, mark):
    write_slices(study, data=OTHER, prefix="A", **mark)
    with pytest.raises(MpflowError, match=f"{kind} images; pass the magnitude"):
        read_scan(study)
    assert_reads(write_slices(study, extra=GE[0]))


def test_the_magnitude_frames_of_an_enhanced_file_are_used(study):
    kinds = [{"MRImageFrameType": {"ComplexImageComponent": k}} for k in ("PHASE", "MAGNITUDE")]
    assert_reads(enhanced(study / "both", [OTHER, VOLUME], kinds))
    mark = dataset(extra=private("SIEMENS MR SDI 02", 0x00211175, "CS", ["ORIGINAL", "P"]))
    inside = {"extra": private("SIEMENS MR SDS 01", 0x002110FE, "SQ", [mark])}
    assert_reads(enhanced(study / "both", [OTHER, VOLUME], [inside, {}]))


@pytest.mark.parametrize("mark", [typed("R_IR", "R", "IR"), {"extra": GE[2], "InversionTime": 400}])
def test_a_real_inversion_recovery_keeps_its_sign(study, mark):
    assert_reads(write_slices(study, data=VOLUME - 500, prefix="R", **mark), VOLUME - 500)
    assert_reads(write_slices(study))
    assert_reads(study / "R0", VOLUME - 500)
    write_slices(study, prefix="I", extra=GE[3])
    with pytest.raises(MpflowError, match="real images"):
        read_scan(study / "R0")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (typed("W", "W", "DERIVED"), typed("F", "F", "DERIVED")),
        (typed("DIXON", "IN_PHASE"), typed("DIXON", "OPP_PHASE")),
        ({"EchoTime": 90}, {"EchoTime": 91}),
        ({"EchoNumbers": 1}, {"EchoNumbers": 2}),
        ({"InversionTime": 700}, {"InversionTime": 2500}),
        (typed("M", "ND"), typed("M", "NORM")),
    ],
)
def test_a_file_chooses_among_the_volumes_of_a_series(study, first, second):
    write_slices(write_slices(study, **first), data=OTHER, prefix="B", **second)
    with pytest.raises(MpflowError, match=r"(?s)2 series; pass a file.*B0.*IM0"):
        read_scan(study)
    assert_reads(study / "IM0")
    assert_reads(study / "B0", OTHER)


def test_settings_that_vary_between_slices_do_not_split_a_volume(study):
    for z in ALL:
        write_slices(study, [z], EchoTime=90 + z % 2, TriggerTime=z, ImageComments=f"slice {z}")
    assert_reads(study / "IM0")


def test_copies_are_ignored_unless_their_pixels_differ(study):
    write_slices(study)
    shutil.copy(study / "IM1", study / "IM1 (1)")
    write_slices(study / "again", [2, 3], syntax=uid.RLELossless)
    (study / "IM6").write_bytes((study / "IM5").read_bytes()[:-10])
    for source in (study, study / "IM1", study / "IM1 (1)"):
        assert_reads(source)
    write_slices(study, [4], OTHER, "B")
    with pytest.raises(MpflowError, match="repeat another's position"):
        read_scan(study)


def test_a_dicomdir_stands_for_its_folder(study, tmp_path):
    files = FileSet()
    dated = {"StudyDate": "20200101", "StudyTime": "120000", "StudyID": "1"}
    for path in write_slices(tmp_path / "loose", **dated).iterdir():
        files.add(path)
    files.write(study)
    files._stage["t"].cleanup()  # pydicom leaves this to the garbage collector, which warns.
    assert_reads(study / "DICOMDIR")
    assert_reads(study)


def test_unrelated_and_broken_objects_do_not_block_a_folder(study):
    write_slices(study)
    write_slices(study, [0], prefix="unplaced", SeriesNumber=7, ImagePositionPatient=None)
    write_slices(study, [0], VOLUME[:9], "thumbnail", ImagePositionPatient=None)
    write_slices(study, [0], prefix="plan", ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    write_slices(study, prefix="CT", SeriesNumber=8, Modality="CT", SOPClassUID=uid.CTImageStorage)
    cut = write_slices(study, [0], prefix="cut", SeriesNumber=9) / "cut0"
    cut.write_bytes(cut.read_bytes()[:-10])
    spectrum = pydicom.dcmread(study / "IM0")
    spectrum.SOPClassUID, spectrum.SOPInstanceUID = uid.MRSpectroscopyStorage, uid.generate_uid()
    del spectrum.PixelData, spectrum.BitsAllocated
    spectrum.save_as(study / "IM6", enforce_file_format=True)
    (study / "junk.dcm").write_bytes(bytes(128) + b"DICM" + bytes(range(256)))
    (study / "LOCKFILE").touch()
    assert_reads(study / "IM0")
    assert "could not be read" in assert_reads(study).notes[-1]
    with pytest.raises(MpflowError, match="IM6: it is no DICOM image"):
        read_scan(study / "IM6")


def test_an_absent_end_slice_is_noted_where_the_header_counts_them(study):
    image = read_scan(write_slices(study, range(5), ImagesInAcquisition=6))
    assert image.notes == ("its header counts 6 images, but only 5 were found",)


def test_a_gantry_tilt_puts_each_pixel_where_the_standard_says(study):
    down = np.array([0, np.cos(0.3), np.sin(0.3)])
    write_slices(study, ImageOrientationPatient=[1, 0, 0, *down.round(6)], GantryDetectorTilt=17)
    corner = (assert_reads(study).affine @ [19, 15, 5, 1])[:3] * [-1, -1, 1]
    np.testing.assert_allclose(corner, np.array([2 * 19, 0, 4 * 5]) + 2 * 15 * down, atol=1e-3)


@needs_dcm2niix
@pytest.mark.parametrize(
    "second",
    [
        {"EchoTime": 20, "EchoNumbers": 2},
        {"extra": GE[1]},
        typed("P", "ND"),
        {"SeriesNumber": 6},
    ],
)
def test_dcm2niix_finds_the_same_volume(study, tmp_path, second):
    shared = {"Manufacturer": "GE MEDICAL SYSTEMS", "StudyDate": "20200101", "StudyTime": "120000"}
    shared["EchoNumbers"] = 1
    shared["ImageOrientationPatient"] = [0.8, 0.6, 0, -0.6, 0.8, 0]
    write_slices(study / "a", [0, 1, 2, 3], **shared)
    write_slices(study / "b", [3, 4, 5], **shared)
    shutil.copy(study / "a/IM3", study / "b/IM3")
    write_slices(study / "a", data=OTHER, prefix="B", first_number=7, **shared | second)
    peers = convert(study, tmp_path / "out")
    assert len(peers) == 2
    image = read_scan(study / "a/IM0")
    ours, peer = map(
        nib.as_closest_canonical, (nib.Nifti1Image(image.data, image.affine), peers[min(peers)])
    )
    np.testing.assert_array_equal(ours.get_fdata(), peer.get_fdata())
    np.testing.assert_allclose(ours.affine, peer.affine, atol=1e-3)
