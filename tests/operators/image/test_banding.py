"""Odd and even slices that differ by more in some places than in others."""

import numpy as np
import pytest

from mpflow.data.phantom import head_phantom
from mpflow_operators.image.flaws import repair

SPACING = np.array([2.0, 2.0, 4.0])


@pytest.fixture(scope="module")
def clean():
    head = head_phantom((88, 104, 64), voxel=2)["t1"].data.reshape(88, 104, 32, 2).mean(3)
    return np.abs(head + np.random.default_rng(0).normal(0, 8, head.shape)).astype(np.float32)


def test_bands_that_change_sign_across_the_head_are_removed(clean):
    x, _, z = np.ogrid[-1:1:88j, :104, :32]
    banded = (clean * (1 + 0.05 * np.sin(2 * x) * (-1) ** z)).astype(np.float32)
    repaired = repair(banded, 2, SPACING, 8)
    brain = np.s_[18:70, 22:82, 6:26]
    before, after = (np.std((image - clean)[brain]) for image in (banded, repaired.data))
    assert "banding" in repaired.findings
    assert after < before / 2.5


def test_a_clean_scan_has_no_bands(clean):
    assert repair(clean, 2, SPACING, 8).data is clean
