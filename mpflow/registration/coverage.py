"""The parts of a guide that hold information, and were not blanked."""

import numpy as np
from nibabel.affines import apply_affine

from mpflow.registration.pair import Pair
from mpflow.registration.pyramid import dilated, look_up
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.resample import widths_along

_STEP_MM = 4  # between the voxels that are looked at
_BLANK = 0.005  # of bright tissue
_BRIGHT = 0.3  # of bright tissue: above noise and the ghosts of undersampling
_SPILL_MM = 4  # how far blur and aliasing carry the scan's tissue beyond its true edge
_LARGE = 0.01  # of the scan's tissue
_AROUND_MM = 16  # from bright scalp across the dark skull, to the brain


def informative(pair: Pair, motion: np.ndarray) -> np.ndarray:
    """A mask of the aux, less the parts that were blanked: by stripping, defacing or padding.

    Those are where it is blank and the scan has tissue. Background in both is information.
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
