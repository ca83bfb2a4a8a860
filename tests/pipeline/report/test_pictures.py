"""Where things lie in a report's pictures."""

import io

import numpy as np
import pytest
from nibabel import orientations
from nibabel.affines import from_matvec
from PIL import Image as Bitmap

from mpflow.pipeline.report.pictures import thumbnail
from mpflow.pipeline.report.slices import cuts_through
from mpflow.scans.types import Image


def block(codes):
    """A bright block at the left, front and top of a dark head, stored in this axis order."""
    data = np.zeros((20, 30, 10), "f4")
    data[2:5, 22:25, 7:10] = 100
    turn = orientations.ornt_transform(*map(orientations.axcodes2ornt, ("RAS", codes)))
    affine = from_matvec(np.diag([1, 1, 2]), [-10, -15, -10])
    affine = affine @ orientations.inv_ornt_aff(turn, data.shape)
    return Image(orientations.apply_orientation(data, turn), affine)


@pytest.mark.parametrize("codes", ["RAS", "LPI", "PSL"])
def test_marks_and_positions_are_true_in_any_axis_order(codes):
    expected = {"z = 6 mm": "LA", "y = 8 mm": "LS", "x = −7 mm": "AS"}
    for [cut] in cuts_through(block(codes), [0.5]).values():
        picture, (left, right, bottom, top) = cut.of(block("RAS")), cut.sides
        row, col = np.argwhere(picture > 50).mean(0) / picture.shape
        corner = (left if col < 0.5 else right) + (top if row < 0.5 else bottom)
        assert corner == expected.pop(cut.position)


def test_a_thumbnail_shows_each_contrast_in_three_planes():
    image = block("RAS")
    png = thumbnail({"T2w": image, "FLAIR": Image(0 * image.data, image.affine)})
    tiles = np.asarray(Bitmap.open(io.BytesIO(png))).reshape(3, 96, 2, 96)
    assert (tiles[:, 14:].max((1, 3)) > 200).tolist() == [[True, False]] * 3  # below the labels
