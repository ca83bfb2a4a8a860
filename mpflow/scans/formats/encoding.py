"""The ISMRMRD XML header, which fastMRI files carry too, and the grid that it asks for."""

from xml.etree import ElementTree

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.layout import check_samples
from mpflow.scans.types import KSpace

_ROUNDING = 0.01  # scanners round the encoded field of view by about a line


@attrs.frozen(eq=False)
class Encoding:
    """Each array runs over readout, phase encoding and partitions."""

    matrix: np.ndarray
    field: np.ndarray  # mm; NaN where the header has none
    recon_matrix: np.ndarray
    recon_field: np.ndarray
    centre: np.ndarray  # the counters of the central line and partition; 0 where unset
    separate_calibration: bool

    def permuted(self, order: list[int]) -> "Encoding":
        *arrays, separate = attrs.astuple(self, recurse=False)
        matrix, field, recon_matrix, recon_field, centre = (array[order] for array in arrays)
        return Encoding(matrix, field, recon_matrix, recon_field, centre, separate)


def parse_header(xml: bytes, name: str) -> Encoding | None:
    """The first encoding, or None for a header that describes none."""
    try:
        encoding = ElementTree.fromstring(xml.rstrip(b"\0")).find("{*}encoding")
    except ElementTree.ParseError as error:
        raise MpflowError(f"{name}: its ISMRMRD header is not valid XML: {error}") from error
    if encoding is None:
        return None

    def text(path: str) -> str:
        return encoding.findtext("/".join("{*}" + tag for tag in path.split("/")), "").strip()

    def triple(path: str, default: float) -> np.ndarray:
        values = np.array([float(text(f"{path}/{axis}") or 0) for axis in "xyz"])
        return np.where((values > 0) & (values < 1e6), values, default)

    if (trajectory := text("trajectory") or "cartesian").lower() != "cartesian":
        raise MpflowError(
            f"{name}: its trajectory is {trajectory!r:.30}; only Cartesian k-space is supported"
        )
    matrix, recon = (triple(f"{s}Space/matrixSize", 0).astype(int) for s in ("encoded", "recon"))
    if not matrix[:2].all():
        raise MpflowError(f"{name}: its ISMRMRD header gives no encoded matrix size")
    matrix = np.maximum(matrix, 1)
    field, recon_field = (triple(f"{s}Space/fieldOfView_mm", np.nan) for s in ("encoded", "recon"))
    recon_field = np.where((recon == 0) & np.isnan(recon_field), field, recon_field)
    centres = (text(f"encodingLimits/kspace_encoding_step_{step}/center") for step in (1, 2))
    centre = np.array([0, *(int(value or 0) for value in centres)])
    separate = text("parallelImaging/calibrationMode") in ("separate", "external")
    recon = np.where(recon > 0, recon, matrix)
    return Encoding(matrix, field, recon, recon_field, centre, separate)


def axis_grid(encoding: Encoding, axis: int) -> tuple[int, int, float]:
    """Along one axis: the size of k-space, the voxels kept of its image, and their size."""
    size, recon = int(encoding.matrix[axis]), int(encoding.recon_matrix[axis])
    field, recon_field = encoding.field[axis], encoding.recon_field[axis]
    if np.isnan(field + recon_field):
        return max(size, recon), recon, float(recon_field / recon)
    wanted = field / recon_field * recon  # the size that gives reconSpace's voxels
    if abs(wanted - size) <= _ROUNDING * size:
        return size, min(recon, size), float(recon_field / recon)
    size = max(size, round(wanted))  # measured samples are never dropped
    return size, min(size, max(1, round(size * recon_field / field))), float(field / size)


def centred(size: int, part: int) -> slice:
    """Index n // 2 stays the centre."""
    return slice(size // 2 - part // 2, size // 2 - part // 2 + part)


def on_recon_grid(scan: KSpace, encoding: Encoding, slice_spacing: float) -> KSpace:
    """k-space with reconSpace's crop and spacing, padded as unmeasured where that is finer."""
    (rows, kept_rows, height), (cols, kept_cols, width) = (axis_grid(encoding, a) for a in (0, 1))
    coils, stored_rows, stored_cols, slices = scan.data.shape
    if (rows, cols) != (stored_rows, stored_cols):
        check_samples((slices, coils, rows, cols), scan.source)
        data = np.moveaxis(np.zeros((slices, coils, rows, cols), np.complex64), 0, 3)
        mask = np.zeros((rows, cols, scan.mask.shape[2]), bool)
        inside = centred(rows, stored_rows), centred(cols, stored_cols)
        data[:, *inside], mask[inside] = scan.data, scan.mask
        scan = attrs.evolve(scan, data=data, mask=mask)
    depth = 1.0 if np.isnan(slice_spacing) else float(slice_spacing)
    spacing = None if np.isnan(height + width) else (height, width, depth)
    return attrs.evolve(scan, crop=(kept_rows, kept_cols), spacing=spacing)
