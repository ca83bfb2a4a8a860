"""The ISMRMRD XML header, which fastMRI files carry too."""

import re
from xml.etree import ElementTree

import attrs
import numpy as np

from mpflow.errors import MpflowError

ROUNDING = 0.01  # scanners round the encoded field of view by about a line


@attrs.frozen(eq=False)
class Encoding:
    """Each array runs over readout, phase encoding and partitions."""

    matrix: np.ndarray
    field: np.ndarray  # mm; NaN where the header has none
    recon_matrix: np.ndarray
    recon_field: np.ndarray
    centre: np.ndarray  # the counters of the central line and partition; 0 where unset
    last: np.ndarray  # the counters of the last line and partition; 0 where unset
    separate_calibration: bool
    same_field: tuple[int, ...]  # the header's encodings that have this field of view
    slice_spacing: float  # mm between the centres of 2-D slices; NaN where the header has none
    siemens: bool
    ge: bool
    chopped: np.ndarray  # whether every second sample has its sign reversed

    def permuted(self, order: list[int]) -> "Encoding":
        fields = attrs.asdict(self, recurse=False)
        arrays = {key: a[order] for key, a in fields.items() if isinstance(a, np.ndarray)}
        return attrs.evolve(self, **arrays)  # type: ignore[arg-type]


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext("/".join("{*}" + tag for tag in path.split("/")), "").strip()


def _triple(encoding: ElementTree.Element, path: str, default: float) -> np.ndarray:
    values = np.array([float(_text(encoding, f"{path}/{axis}") or 0) for axis in "xyz"])
    return np.where((values > 0) & (values < 1e6), values, default)


def _limit(encoding: ElementTree.Element, key: str) -> np.ndarray:
    values = (_text(encoding, f"encodingLimits/kspace_encoding_step_{n}/{key}") for n in (1, 2))
    return np.array([0, *(int(value or 0) for value in values)])


def parse_header(xml: bytes, name: str) -> Encoding | None:
    """The first encoding, or None for a header that describes none."""
    try:
        root = ElementTree.fromstring(xml.rstrip(b"\0"))
    except ElementTree.ParseError as error:
        raise MpflowError(f"{name}: its ISMRMRD header is not valid XML: {error}") from error
    if not (encodings := root.findall("{*}encoding")):
        return None
    first = encodings[0]
    if (trajectory := _text(first, "trajectory") or "cartesian").lower() != "cartesian":
        raise MpflowError(
            f"{name}: its trajectory is {trajectory!r:.30}; only Cartesian k-space is supported"
        )
    matrix = _triple(first, "encodedSpace/matrixSize", 0).astype(int)
    if not matrix[:2].all():
        raise MpflowError(f"{name}: its ISMRMRD header gives no encoded matrix size")
    matrix, recon = np.maximum(matrix, 1), _triple(first, "reconSpace/matrixSize", 0).astype(int)
    fields = [_triple(encoding, "encodedSpace/fieldOfView_mm", np.nan) for encoding in encodings]
    recon_field = _triple(first, "reconSpace/fieldOfView_mm", np.nan)
    recon_field = np.where((recon == 0) & np.isnan(recon_field), fields[0], recon_field)
    recon = np.where(recon > 0, recon, matrix)
    # M4Raw adds this element, and gives the slices' thickness as reconSpace's depth.
    spacing = float(root.findtext(".//{*}spacingBetweenSlices", "").strip() or 0)
    vendor = _text(root, "acquisitionSystemInformation/systemVendor").lower()
    user = {_text(p, "name"): _text(p, "value") for p in root.findall("{*}userParameters/*")}
    return Encoding(
        matrix=matrix,
        field=fields[0],
        recon_matrix=recon,
        recon_field=recon_field,
        centre=_limit(first, "center"),
        last=_limit(first, "maximum"),
        separate_calibration=_text(first, "parallelImaging/calibrationMode").lower()
        in ("separate", "external"),
        same_field=tuple(n for n, f in enumerate(fields) if np.allclose(f, fields[0], ROUNDING)),
        slice_spacing=spacing if spacing > 0 else recon_field[2] / recon[2],
        siemens="siemens" in vendor,
        ge=bool(re.match(r"ge(hc|ms)?(?![a-z])|general electric", vendor)) or "ChopY" in user,
        chopped=np.array([user.get(f"Chop{axis}") in ("0", "false") for axis in "XYZ"]),
    )
