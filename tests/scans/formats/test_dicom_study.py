"""The listing of a DICOM study. The timings are those of common clinical protocols."""

import numpy as np
import pytest
from pydicom import uid

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_study import list_series
from mpflow.scans.read import read_scan
from tests.scans.formats.dicom_files import VOLUME, enhanced, private, write_slices


@pytest.fixture
def study(tmp_path):
    """Deep enough that the search for nearby slices never meets the files of another test."""
    return tmp_path / "archive/patient/study"


def timed(sequence, repetition, echo, inversion=None, flip=90, field=3):
    keys = "RepetitionTime", "EchoTime", "InversionTime", "FlipAngle", "MagneticFieldStrength"
    values = dict(zip(keys, (repetition, echo, inversion, flip, field), strict=True))
    return values | {"ScanningSequence": sequence.split()}


@pytest.mark.parametrize(
    ("timing", "contrast"),
    [
        (timed("SE", 500, 12), "t1"),
        (timed("SE IR", 2000, 9, 900), "t1"),
        (timed("GR IR", 2300, 2.98, 900, 9), "t1"),
        (timed("GR", 8.2, 3.2, 450, 12), "t1"),
        (timed("GR", 9.9, 4.6, 0, 8), "t1"),
        (timed("GR", 250, 2.5, flip=70), "t1"),
        (timed("SE", 3200, 408, flip=120), "t2"),
        (timed("RM", 5000, 100, 0), "t2"),
        (timed("SE IR", 9000, 90, 2500), "flair"),
        (timed("IR", 4800, 300, 1650), "flair"),
        (timed("SE", 3000, 11), "pd"),
        (timed("GR", 650, 20, flip=20), "t2star"),
        (timed("GR", 49, 40, flip=15, field=1.5), "t2star"),
        (timed("SE IR", 5000, 70, 160), None),  # STIR
        (timed("GR", 6, 2.5, flip=55), None),  # CISS
        (timed("GR IR", 5000, 3, 2500, 5), None),  # the second image of an MP2RAGE
        (timed("EP", 6000, 90), None),
        (timed("", None, None), None),
    ],
)
def test_the_contrast_follows_from_the_timings(study, timing, contrast):
    [series] = list_series(write_slices(study, [0], **timing))
    assert series.contrast == read_scan(study).contrast == contrast


@pytest.mark.parametrize(
    ("values", "enhanced"),
    [
        ({}, False),
        ({"ContrastBolusAgent": "Dotarem"}, True),
        ({"ContrastBolusAgent": "None"}, False),
        ({"SeriesDescription": "Ax T1 +C"}, True),
        ({"SeriesDescription": "t1_mprage_post"}, True),
        ({"SeriesDescription": "T1 post-op"}, False),
        ({"SeriesDescription": "T1 pre Gd"}, False),
    ],
)
def test_a_contrast_agent_is_noticed(study, values, enhanced):
    assert list_series(write_slices(study, [0], **values))[0].enhanced == enhanced


def test_each_echo_of_an_enhanced_file_is_listed_and_read(study):
    shared = {
        "MRTimingAndRelatedParameters": {"RepetitionTime": 3000},
        "ContrastBolusUsage": {"ContrastBolusAgentAdministered": "YES"},
    }
    macros = [shared | {"MREcho": {"EffectiveEchoTime": echo}} for echo in (11, 90)]
    enhanced(study / "dual", [VOLUME + 1, VOLUME], macros, EchoPulseSequence="SPIN")
    listed = list_series(study)
    found = [(s.name, s.contrast, s.enhanced, s.skip) for s in listed]
    assert found == [("series-5", "pd", True, None), ("series-5-2", "t2", True, None)]
    np.testing.assert_array_equal(listed[1].read().data, VOLUME)


def typed(*terms):
    return {"ImageType": ["DERIVED", "SECONDARY", *terms]}


UNWANTED = [
    ("localiser", {"SeriesDescription": "AAHead_Scout_Secret"}),
    ("reformat", typed("MPR", "ND")),
    ("projection", typed("MIP_COR")),
    ("map", typed("T2 MAP")),
    ("computed from another", typed("OTHER")),
    ("phase", {"extra": private("GEMS_PARM_01", 0x0043102F, "SS", 1)}),
    ("fat", {"ImageType": ["DERIVED", "PRIMARY", "DIXON", "FAT"]}),
    ("diffusion", {"DiffusionBValue": 1000}),
    ("angiogram", {"SeriesDescription": "TOF_3D_multi-slab"}),
    ("another part", {"BodyPartExamined": "CSPINE"}),
    ("not an MR", {"Modality": "CT", "SOPClassUID": uid.CTImageStorage, "StudyInstanceUID": "1.9"}),
    ("no position", {"ImagePositionPatient": None}),
    ("missing", {"slices": [0, 1, 2, 4, 5]}),
    ("too few", {"slices": [0, 1]}),
]


def test_a_study_is_listed_with_a_reason_for_each_series_of_no_use(study):
    write_slices(study / "good", BodyPartExamined="HEADNECK")
    for number, (_, values) in enumerate(UNWANTED, 10):
        write_slices(study / str(number), SeriesNumber=number, **values)
    write_slices(study / "cut", SeriesNumber=30)
    (study / "cut/IM5").write_bytes((study / "cut/IM5").read_bytes()[:-10])
    for run in range(2):
        write_slices(study / "time", prefix=f"{run}-", first_number=6 * run + 1, SeriesNumber=31)
    good, *rest = list_series(study)
    reasons = [reason for reason, _ in UNWANTED] + ["truncated", "time series"]
    for series, reason in zip(rest, reasons, strict=True):
        assert reason in series.skip
        assert "Secret" not in repr(series)
    assert (good.name, good.skip, good.shape, len(good.files)) == ("series-5", None, (20, 16, 6), 6)
    np.testing.assert_allclose(good.affine, np.diag([-2, -2, 4, 1]))
    np.testing.assert_array_equal(good.read().data, VOLUME)


def test_one_measurement_is_used_once(study):
    for echo in (30, 20):
        write_slices(study, prefix=f"{echo}-", **timed("GR", 650, echo, flip=20))
    for number, kind in ((6, "WATER"), (7, "IN_PHASE")):
        write_slices(
            study, prefix=kind, SeriesNumber=number, ImageType=["DERIVED", "PRIMARY", kind]
        )
    used = [series.files[0].name for series in list_series(study) if not series.skip]
    assert used == ["20-0", "IN_PHASE0"]


@pytest.mark.parametrize("one_series", [True, False])
def test_three_planes_are_a_localiser_only_within_one_series(study, one_series):
    for axis, (row, column) in enumerate(np.eye(3)[[[1, 2], [2, 0], [0, 1]]]):
        for z in range(5):
            position = (4 * z * np.eye(3)[axis]).tolist()
            values = {"ImagePositionPatient": position, "ImageOrientationPatient": [*row, *column]}
            values["SeriesInstanceUID"] = f"1.2.3.{1 if one_series else axis}"
            write_slices(study, [z], prefix=f"{axis}-", **values)
    reasons = [series.skip for series in list_series(study)]
    assert reasons == ["it is a localiser" if one_series else None] * 3


def test_a_listed_series_has_its_slices_from_other_folders(study):
    write_slices(study / "a", [0, 1, 2, 3])
    write_slices(study / "b", [4, 5])
    assert [series.shape for series in list_series(study / "a")] == [VOLUME.shape]


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"PatientID": "Secret too"}, "2 patients"), ({"StudyInstanceUID": "1.9"}, "2 studies")],
)
def test_several_patients_or_studies_are_refused(study, other, cause):
    write_slices(study / "a")
    write_slices(study / "b", SeriesNumber=6, **other)
    with pytest.raises(MpflowError, match=cause) as caught:
        list_series(study)
    assert "Secret" not in str(caught.value)
    assert len(list_series(study / "b")) == 1
