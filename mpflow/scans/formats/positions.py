"""Where an ISMRMRD scan lies in the scanner, from its readouts' positions and directions."""

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.stack import LPS_TO_RAS, stack
from mpflow.scans.formats.volume import check_affine
from mpflow.scans.types import KSpace


@attrs.frozen(eq=False)
class SliceGeometry:
    directions: np.ndarray  # rows: readout, phase encoding, slice
    centre: np.ndarray  # of the first slice, or of the slab, in LPS
    step: np.ndarray | None  # to the next slice


def order_slices(heads: np.ndarray, name: str) -> tuple[np.ndarray, SliceGeometry | None]:
    """Each readout's slice. Counters follow the order of excitation, so positions decide."""
    _, firsts, slices = np.unique(heads["idx"]["slice"], return_index=True, return_inverse=True)
    positions = heads["position"][firsts].astype(float)
    keys = "read_dir", "phase_dir", "slice_dir"
    directions = np.stack([heads[key][firsts] for key in keys], 1).astype(float)
    if not np.allclose(directions[0] @ directions[0].T, np.eye(3), atol=0.01):
        return slices, None
    if not np.allclose(directions, directions[0], atol=0.01):
        raise MpflowError(f"{name}: its slices are not parallel")
    if len(firsts) == 1:
        return slices, SliceGeometry(directions[0], positions[0], None)
    if not positions.any():  # simulators leave them unset
        return slices, None
    order, step = stack(positions, directions[0, 2], name)
    return np.argsort(order)[slices], SliceGeometry(directions[0], positions[order[0]], step)


def as_one_slab(heads: np.ndarray, size: int) -> tuple[np.ndarray, float | None]:
    """Readouts whose partitions are counted as slices, relabelled as a slab of `size` partitions.

    Each may have the position of the slice of its number, which gives the slices' spacing too.
    """
    heads, counters = heads.copy(), heads["idx"]["slice"].astype(int)
    first, last = heads["position"][[counters.argmin(), counters.argmax()]].astype(float)
    step = (last - first) / np.ptp(counters)
    heads["position"] = first + step * (size // 2 - counters.min())
    heads["idx"]["kspace_encode_step_2"], heads["idx"]["slice"] = counters, 0
    if not (spacing := float(np.linalg.norm(step))):
        return heads, None
    heads["slice_dir"] = step / spacing
    return heads, spacing


def affine_of(scan: KSpace, geometry: SliceGeometry, order: list[int]) -> np.ndarray | None:
    """A readout's position is the middle of its slice or slab: index n // 2 of the image."""
    if scan.spacing is None or scan.crop is None:
        return None
    affine, middle = np.eye(4), np.array([*scan.crop, scan.data.shape[3]]) // 2
    affine[:3, :3] = geometry.directions[order].T * scan.spacing
    if geometry.step is not None:
        affine[:3, 2], middle[2] = geometry.step, 0
    affine[:3, 3] = geometry.centre - affine[:3, :3] @ middle
    check_affine(affine, scan.source)
    return LPS_TO_RAS @ affine
