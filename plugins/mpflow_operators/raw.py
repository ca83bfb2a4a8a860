"""From raw k-space to an operator, a noise level and an intensity scale."""

import torch

from mpflow.protocols import Measured
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import KSpace
from mpflow_operators.coil_noise import outermost, robust_level
from mpflow_operators.hermitian import real_image_phase
from mpflow_operators.single_coil import SingleCoil


def explain_kspace(scan: KSpace, device: torch.device) -> Measured:
    y, mask = torch.from_numpy(scan.data[0]).to(device), torch.from_numpy(scan.mask).to(device)
    k, masks = y.permute(2, 0, 1), mask.expand(y.shape).permute(2, 0, 1)
    unit = float(k.abs().max()) or 1.0
    phase, noise = None, robust_level(k[:, outermost(masks[0], 0.1)])
    if real := real_image_phase(k / unit, masks):
        phase, noise = real[0], real[1] * unit
        y = y / phase
    operator = SingleCoil(mask, real is not None)
    scale = intensity_scale(operator.adjoint(y).abs().cpu().numpy())
    rows, cols, slices = y.shape
    shape = (*(scan.crop or (rows, cols)), slices)
    findings = {"acceleration": round(1 / float(scan.mask.mean()), 2)}
    return Measured(
        operator, y, noise, scale, shape, scan.affine, findings, {}, phase, (rows, cols, slices)
    )
