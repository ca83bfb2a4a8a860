"""Which records give which warnings."""

import pytest

from mpflow.pipeline.report.verdict import uncorrected_flaws, visit_warnings, warnings_of

GUIDE = {"covered": 1.0, "same_head": "yes", "used": True, "added_sharpness": 0.5}


def record(misfit=1.0, **inferred):
    return {"misfit": misfit, "inferred": {"noise": 2, "scale": 100, "guides": [GUIDE], **inferred}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"misfit": 2.0}, "departs from the scan by 2.0"),
        ({"misfit": 3.0, "stacks": [{}, {}]}, "departs from its stacks by 3.0"),
        ({"noise": 8}, "noise is 8%"),
        ({"passes": {}}, "passes of the scan differed"),
        ({"stacks": [{}, {"blank_slices": [3, 4]}]}, "stack 2 has 2 blank slices"),
        ({"stacks": [{"in_conflict": 0.4}, {}]}, "stack 1 contradicts the other stacks in 40%"),
        ({"guides": [GUIDE | {"covered": 0.5}]}, "the guide covers only 50%"),
        ({"guides": [], "registration": GUIDE | {"same_head": "unconfirmed"}}, "same head"),
        ({"guides": [GUIDE, GUIDE | {"used": False}]}, "guide 2 was not used"),
        ({"notes": ["a note"]}, "a note"),
    ],
)
def test_each_doubt_gives_one_warning(changes, expected):
    [warning] = warnings_of(record(**changes))
    assert expected in warning


def test_a_sound_result_gives_none():
    assert warnings_of(record()) == warnings_of(record(2.0, stacks=[{}, {}])) == []


def test_a_flaw_that_was_missed_at_the_time_is_told():
    assert "reconstruct it again" in uncorrected_flaws(record(), {"passes": {}})[0]
    assert uncorrected_flaws(record(passes={}), {"passes": {}}) == []


def test_a_visit_warns_only_of_lost_stacks_and_of_guides_that_it_used():
    reasons = {
        "a": None,
        "b": "it is a localiser",
        "c": "the file is empty",
        "d": "--contrast says",
    }
    inputs = [
        {"name": name, "contrast": "T2w", "voxel_mm": [], "left_out": why}
        for name, why in reasons.items()
    ]
    guides = [GUIDE | {"covered": 0.6}, GUIDE | {"used": False, "covered": 0.1}]
    made = record(guides=guides) | {"stacks": ["a"], "guides": ["T1w", "FLAIR"]}
    assert visit_warnings({"inputs": inputs, "contrasts": {"T2w": made}}) == [
        "c was left out: the file is empty",
        "T2w: its guide T1w covers only 60% of the scan",
    ]
