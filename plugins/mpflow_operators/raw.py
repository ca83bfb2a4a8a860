"""From raw k-space to an operator, a noise level and an intensity scale."""

import math
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.protocols import Measured
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import KSpace
from mpflow_operators.coil_array import calibrate
from mpflow_operators.coil_noise import noise_covariance
from mpflow_operators.hermitian import real_image_phase
from mpflow_operators.multi_coil import MultiCoil
from mpflow_operators.raw_samples import middle, prepare
from mpflow_operators.single_coil import SingleCoil, slices_last

_CALIBRATION = 7  # samples across the block around the echo that must be nearly full
_DENSE = 0.7
_SCALE_SLICES = 12


@attrs.frozen(eq=False)
class _Model:
    operator: SingleCoil | MultiCoil
    measurement: Tensor
    noise: float
    file_maps: Tensor | None = None  # (coils, rows, cols, slices)
    phase: Tensor | None = None
    findings: dict[str, Any] = attrs.field(factory=dict)


def _echo(k: Tensor) -> tuple[int, int]:
    """Where k-space peaks. A peak beside the centre is the doing of the coils, and is ignored."""
    rows, cols = k.shape[2:]
    size = (
        sum(samples.abs().sum(0) for samples in k[:: math.ceil(len(k) / 3)])
        + k[len(k) // 2, 0].abs()
    )
    row, col = divmod(int(size.argmax()), cols)
    near = abs(row - rows // 2) <= 1 and abs(col - cols // 2) <= 1
    return (rows // 2, cols // 2) if near else (row, col)


def _can_calibrate(mask: Tensor, echo: tuple[int, int]) -> bool:
    rows, cols = (slice(max(n - _CALIBRATION // 2, 0), n + _CALIBRATION // 2 + 1) for n in echo)
    density = mask[:, rows, cols].float().mean((1, 2))
    return bool(density[mask.any((1, 2))].min() >= _DENSE)


def _model(scan: KSpace, k: Tensor, mask: Tensor) -> _Model:
    sampled, masks, coils = slices_last(mask), mask.expand(len(k), -1, -1), k.shape[1]
    if coils == 1 and (found := real_image_phase(k[:, 0], masks)):
        phase, noise = found
        y = slices_last(k[:, 0].div_(phase[:, None, None]))
        return _Model(SingleCoil(sampled), y, noise, phase=phase, findings={"phase": "constant"})

    noise_scan = None if scan.noise is None else torch.from_numpy(scan.noise).to(k.device)
    covariance, echo = noise_covariance(k, masks, noise_scan), _echo(k)
    if _can_calibrate(mask, echo):
        array = calibrate(k.clone() if coils == 1 else k, masks, covariance, echo)
        if coils > 1 or array.real:
            operator = MultiCoil(sampled, slices_last(array.maps), array.real)
            findings = {"virtual_coils": array.maps.shape[1]} if coils > 1 else {}
            phase = {"phase": "smooth" if array.real else "free"}
            y, maps = slices_last(array.samples), slices_last(array.file_maps)
            return _Model(operator, y, array.noise, maps, findings=findings | phase)
    if coils > 1:
        raise MpflowError(
            f"{scan.source}: coil maps need a calibration region, but the middle of k-space has "
            f"fewer than {math.ceil(_DENSE * _CALIBRATION)} of its {_CALIBRATION} lines sampled"
        )
    y, noise = slices_last(k[:, 0]), float(covariance.real.sqrt())
    return _Model(SingleCoil(sampled, real=False), y, noise, findings={"phase": "free"})


def _scale(model: _Model, kept: tuple[slice, ...]) -> float:
    """From a few slices, and from the part of them that the result keeps."""
    span = slice(None, None, math.ceil(model.measurement.shape[-1] / _SCALE_SLICES))
    if not model.measurement[..., span].any():
        span = slice(None)
    image = model.operator.select(2, span).interpolate(model.measurement[..., span])
    return intensity_scale(image[kept].abs().cpu().numpy())


def explain_kspace(scan: KSpace, device: torch.device) -> Measured:
    k, mask, spikes = prepare(scan, device)
    slices, coils, rows, cols = k.shape
    height, width = scan.crop or (rows, cols)
    shape, kept = (height, width, slices), (middle(rows, height), middle(cols, width))
    model = _model(scan, k, mask)
    maps = np.broadcast_to(np.complex64(1), (1, *shape))
    if model.file_maps is not None:
        maps = model.file_maps[:, *kept].cpu().numpy()
    findings = {"acceleration": round(1 / float(scan.mask.mean()), 2), "coils": coils}
    findings |= model.findings | ({"spikes": spikes} if spikes else {})
    return Measured(
        model.operator,
        model.measurement,
        model.noise,
        _scale(model, kept),
        shape,
        scan.affine,
        findings,
        {"coil_maps": maps},
        model.phase,
        (rows, cols, slices),
    )
