"""How well a stored image explains a scan."""

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.pipeline.reconstruct.case import Case
from mpflow.protocols import gain
from mpflow.scans.geometry import central
from mpflow.solver.operators import NOISE_FLOOR, linear_estimate
from mpflow.solver.phase import smooth_phase

# How large the errors in each round's estimate are taken to be, as a share of bright tissue.
# At 0 the phase is no longer smoothed. More such rounds would begin to fit any magnitude.
_LEVELS = 0.2, 0.1, 0.05, 0.02, 0, 0, 0


@attrs.frozen(eq=False)
class Fit:
    """Volumes are on the result's grid."""

    scan: np.ndarray  # interpolated or zero-filled, in its own units
    residual: np.ndarray  # A x − y, likewise interpolated, in units of the noise
    numbers: np.ndarray  # each real number of A x − y, in units of the noise
    error: float  # the RMS of A x − y, in the scan's units
    signal: float  # the RMS of y, likewise
    phased: bool  # the image is a magnitude, so its phase was fitted


def _phase(volume: Tensor, level: float) -> Tensor:
    if not (level and volume.is_complex()):
        return volume.sgn()
    return smooth_phase(volume.permute(2, 0, 1), level).permute(1, 2, 0)


def _solution(stored: np.ndarray, case: Case, start: Tensor) -> Tensor:
    """The problem's x. What a file does not keep of it is taken from the data.

    That is the phase or the sign of an image from k-space, and whatever lies around the result.
    """
    problem, out = case.problem, case.output
    operator, y, offset = problem.operator, problem.measurement, out.offset / out.scale
    kept, x = central(start.shape, out.shape), start.clone()
    image = torch.tensor(np.ascontiguousarray(stored), device=x.device) / out.scale
    if not (phased := problem.has_phase(x)) and image.shape == x.shape:
        return image - offset
    flat, noise = gain(operator, x), max(problem.noise, NOISE_FLOOR)
    for level in _LEVELS:
        x = linear_estimate(operator, y, noise, flat, x)
        x[kept] = image * (_phase(x[kept] + offset, level) if phased else 1) - offset
    return x


@torch.no_grad()
def fit_of(stored: np.ndarray, case: Case) -> Fit:
    problem, out = case.problem, case.output
    operator, y, noise = problem.operator, problem.measurement, max(problem.noise, NOISE_FLOOR)
    plain = operator.interpolate(y)
    x = _solution(stored, case, plain)
    residual = (operator.forward(x) - y) / noise
    back, scan = operator.interpolate(residual), plain + out.offset / out.scale
    if back.is_complex():  # the part of it that is brightness
        back = (back * x.sgn().conj()).real
    measured = torch.as_tensor(operator.sampled, device=y.device).bool().expand(y.shape)
    numbers, values = (v[measured].cpu().numpy().view(np.float32) for v in (residual, y))
    return Fit(
        out.in_scan_units(scan.abs() if problem.has_phase(x) else scan),
        out.in_scan_units(back) / out.scale,
        numbers,
        float(np.sqrt(np.mean(numbers**2))) * noise * out.scale,
        float(np.sqrt(np.mean(values**2))) * out.scale,
        problem.has_phase(x),
    )
