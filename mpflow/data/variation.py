"""The settings that say how training crops are varied."""

import attrs
from attrs.validators import ge

from mpflow.data.augment import USUAL_NOISE


@attrs.frozen
class Variation:
    """How often each thing happens to a crop, from 0 to 1."""

    no_aux: float = 0.15
    any_contrast: float = 0.06
    """Each of the pair is blended with a third contrast, and labelled "any"."""
    other_plane: float = 0.4
    """A sagittal or coronal slice, from a scan that is sharp there."""
    other_voxel: float = 0.12
    """Pixels of 0.5 to 1.2 mm."""
    distant_neighbours: float = 0.12
    """Neighbouring slices 2 to 5 mm away."""
    missing_neighbours: float = 0.3
    lesions: float = 0.1
    """Spots in the target only; half as often, in the aux only."""
    misaligned: float = 0.12
    """The aux is off by about half a millimetre."""
    thick_aux: float = 0.08
    noisy_aux: float = 0.12
    partial_aux: float = 0.04
    marks: float = 0.0
    """Up to twelve small spots and rods that only the target shows."""
    aux_marks: float = 0.0
    """Spots and vessels that only the guide shows."""
    aux_noise: float = attrs.field(default=USUAL_NOISE, validator=ge(0))
    """The most noise in a noisy guide, as a share of bright tissue."""
    sliced_aux: float = 0.0
    """The guide was acquired in slices 2 to 7 mm apart, along any axis, and interpolated."""
    wrong_aux: float = 0.0
    """The guide is mirrored, or shows another part of the head."""
    sharp_aux: float = 0.0
    """The guide is chosen among those that are sharp in the crop's plane, if there are any."""
