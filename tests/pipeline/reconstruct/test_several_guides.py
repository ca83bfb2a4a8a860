"""Guides are used for what they add, and only where they reach."""

import numpy as np
import pytest

import mpflow
from mpflow.errors import MpflowError
from mpflow.scans.sharpness import added_sharpness
from tests.stacks import error, stack


def guided(*guides, recipe="fast", **flags):
    return mpflow.reconstruct(stack("t2"), list(guides), contrast="t2", recipe=recipe, **flags)


@pytest.fixture(scope="module")
def unguided():
    return guided()


def test_sharpness_counts_only_across_the_scans_slices_and_down_to_the_results_voxel():
    axial, coronal, sharp = np.diag([1, 1, 5]), np.diag([1, 5, 1]), np.eye(3)
    assert added_sharpness([axial], [axial], 1) == 0
    assert added_sharpness([np.diag([0.4, 0.4, 5])], [axial], 1) < added_sharpness(
        [coronal], [axial], 1
    )
    assert 0 < added_sharpness([coronal], [axial], 1) < added_sharpness([sharp], [axial], 1)
    assert added_sharpness([sharp / 2], [axial], 1) == added_sharpness([sharp], [axial], 1)


def test_a_guide_that_is_nowhere_sharper_changes_nothing(unguided):
    result = guided(stack("t1"), aux_contrast="t1")
    assert not result.inferred["guides"][0]["used"]
    np.testing.assert_array_equal(result.data, unguided.data)


def test_of_several_guides_the_one_across_the_slices_is_used(unguided):
    result = guided(stack("flair"), stack("t1", 1), aux_contrast="flair,t1")
    found = [(guide["contrast"], guide["used"]) for guide in result.inferred["guides"]]
    assert found == [("flair", False), ("t1", True)]
    assert error(result.image, "t2") < error(unguided.image, "t2")


def test_contrasts_are_given_once_or_for_each_guide():
    guides = stack("t1", 0), stack("t1", 1), stack("t1")
    with pytest.raises(MpflowError, match="once for all guides, or once for each"):
        guided(*guides, aux_contrast="t1,t1")
    result = guided(*guides, aux_contrast="t1", recipe="interpolate")
    assert [guide["contrast"] for guide in result.inferred["guides"]] == ["t1"] * 3


@pytest.mark.parametrize("axis", [0, 2])
def test_a_guide_that_ends_halfway_helps_up_to_there_and_leaves_no_seam(unguided, axis):
    def errors(result, starts):
        parts = [[slice(4, -4)] * 3 for _ in starts]
        for part, start in zip(parts, starts, strict=True):
            part[axis] = slice(start, start + 2)
        return np.array([error(result.image, "t2", part=tuple(part)) for part in parts])

    half = stack("t1", thick=1).slicer[(slice(None),) * axis + (slice(24),)]
    result, inside, around = guided(half, aux_contrast="t1"), [6, 10, 14], range(18, 32, 2)
    assert (errors(result, inside) < 0.9 * errors(unguided, inside)).all()
    assert (errors(result, around) < 1.1 * errors(unguided, around)).all()
