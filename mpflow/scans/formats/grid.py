"""The grid that an ISMRMRD header asks for: its voxel size, its crop and any padding."""

import attrs
import numpy as np

from mpflow.scans.formats.encoding import ROUNDING, Encoding
from mpflow.scans.formats.layout import check_samples
from mpflow.scans.geometry import central
from mpflow.scans.types import KSpace


def axis_grid(encoding: Encoding, axis: int) -> tuple[int, int, float]:
    """Along one axis: the size of k-space, the voxels kept of its image, and their size."""
    size, recon = int(encoding.matrix[axis]), int(encoding.recon_matrix[axis])
    field, recon_field = encoding.field[axis], encoding.recon_field[axis]
    if np.isnan(field + recon_field):
        return max(size, recon), recon, float(recon_field / recon)
    wanted = field / recon_field * recon  # the size that gives reconSpace's voxels
    if abs(wanted - size) <= ROUNDING * size:
        return size, min(recon, size), float(recon_field / recon)
    size = max(size, round(wanted))  # measured samples are never dropped
    return size, min(size, max(1, round(size * recon_field / field))), float(field / size)


def on_recon_grid(scan: KSpace, encoding: Encoding, slice_spacing: float) -> KSpace:
    """k-space with reconSpace's crop and spacing, padded as unmeasured where that is finer."""
    (rows, kept_rows, height), (cols, kept_cols, width) = (axis_grid(encoding, a) for a in (0, 1))
    coils, stored_rows, stored_cols, slices = scan.data.shape
    if (rows, cols) != (stored_rows, stored_cols):
        check_samples((slices, coils, rows, cols), scan.source)
        data = np.moveaxis(np.zeros((slices, coils, rows, cols), np.complex64), 0, 3)
        mask = np.zeros((rows, cols, scan.mask.shape[2]), bool)
        inside = central((rows, cols), (stored_rows, stored_cols))
        data[:, *inside], mask[inside] = scan.data, scan.mask
        scan = attrs.evolve(scan, data=data, mask=mask)
    depth = 1.0 if np.isnan(slice_spacing) else float(slice_spacing)
    spacing = None if np.isnan(height + width) else (height, width, depth)
    return attrs.evolve(scan, crop=(kept_rows, kept_cols), spacing=spacing)
