"""The parts of a guide that hold information, and were not blanked."""

import numpy as np
from nibabel.affines import apply_affine

from mpflow.registration.pair import Pair
from mpflow.registration.pyramid import dilated, look_up
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.resample import widths_along

# These were chosen by trial.
_STEP_MM = 4  # between the voxels that are looked at
_BLANK, _BRIGHT = 0.005, 0.3  # of bright tissue: as good as zero, and above noise and aliasing
_SPILL_MM = 4  # how far blur and aliasing carry the scan's tissue beyond its true edge
_LARGE = 0.01  # of the scan's tissue; if less is missing from the guide, nothing was blanked
_AROUND_MM = 16  # a blanked part is widened by this: from the scalp, across the skull, to the brain


def informative(pair: Pair, motion: np.ndarray) -> np.ndarray:
    """A mask of the guide without the parts that skull stripping, defacing or padding blanked.

    There the guide is blank but the scan has tissue. Where both show air, the guide is kept.
    """
    aux, scan, motion = pair.moving, pair.fixed_level, pair.zoom @ motion @ np.linalg.inv(pair.zoom)
    scale = intensity_scale(aux.data)
    strides = np.maximum(np.round(_STEP_MM / aux.spacing), 1).astype(int)
    step, affine = aux.spacing * strides, aux.affine @ np.diag([*strides, 1])
    filled = np.abs(aux.data[tuple(slice(None, None, s) for s in strides)]) > _BLANK * scale
    spill = np.maximum(widths_along(scan.image.affine[:3, :3], affine), _SPILL_MM)
    blank = np.argwhere(~dilated(filled, np.ceil(spill / step - 0.1)))
    seen = scan.indices(apply_affine(np.linalg.solve(motion, affine), blank))
    missing = blank[np.abs(look_up(scan.image.data, seen)) > _BRIGHT]
    if len(missing) * step.prod() < _LARGE * scan.tissue.sum() * scan.image.spacing.prod():
        return np.ones(aux.data.shape, bool)
    region = np.zeros(filled.shape, bool)
    region[tuple(missing.T)] = True
    region = dilated(region, np.maximum(_AROUND_MM, 2 * spill) / step)
    for axis, (size, stride) in enumerate(zip(aux.data.shape, strides, strict=True)):
        region = region.take(np.arange(size) // stride, axis)
    return ~region | (np.abs(aux.data) > _BLANK * scale)
