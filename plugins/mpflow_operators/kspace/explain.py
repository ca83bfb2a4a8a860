"""From raw k-space to an operator, a noise level and an intensity scale."""

import math

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.protocols import Measured
from mpflow.toolkit import KSpace, MpflowError, intensity_scale, middle
from mpflow_operators.kspace.coils.calibration import CoilArray, calibrate
from mpflow_operators.kspace.coils.covariance import noise_covariance
from mpflow_operators.kspace.coils.multi_coil import MultiCoil
from mpflow_operators.kspace.hermitian import real_image_phase
from mpflow_operators.kspace.negative_tissue import negative_depth
from mpflow_operators.kspace.prepare import Samples, oversampled_axes, prepare
from mpflow_operators.kspace.single_coil import SingleCoil, slices_last

# These were chosen by trial.
_CALIBRATION, _DENSE = 7, 0.7  # coil maps need this share of a block this wide around the echo
_SCALE_SLICES = 12  # at most this many slices give the intensity scale
_TOLERANCE = 0.015  # with estimated maps, a more exact data step gives no better image


@attrs.frozen(eq=False)
class _Model:
    operator: SingleCoil | MultiCoil
    measurement: Tensor
    noise: float
    kind_of_phase: str
    file_maps: Tensor | None = None  # (coils, rows, cols, slices)
    phase: Tensor | None = None


def _one_coil(samples: Samples, scan: KSpace) -> _Model:
    """The simplest phase that the samples allow: constant, smooth or free."""
    _, rows, cols = samples.mask.shape
    if not samples.mask[:, rows // 2, cols // 2].any():
        raise MpflowError(f"{scan.source}: the centre of k-space is not sampled")
    k, sampled = samples.k[:, 0], slices_last(samples.mask)
    if found := real_image_phase(k, samples.masks):
        phase, noise = found
        y = slices_last(k.div_(phase[:, None, None]))
        return _Model(SingleCoil(sampled), y, noise, "constant", phase=phase)
    covariance = noise_covariance(samples.k, samples.masks, scan.noise)
    if samples.density(_CALIBRATION // 2) >= _DENSE:
        copy = attrs.evolve(samples, k=samples.k.clone())
        if (array := calibrate(copy, copy, covariance)).real:
            return _of_array(array, samples)
    noise = float(covariance.real.sqrt())
    return _Model(SingleCoil(sampled, real=False), slices_last(k), noise, "free")


def _of_array(array: CoilArray, samples: Samples) -> _Model:
    maps, y, file_maps = map(slices_last, (array.maps, array.samples, array.file_maps))
    operator = MultiCoil(slices_last(samples.mask), maps, array.real, tolerance=_TOLERANCE)
    return _Model(operator, y, array.noise, "smooth" if array.real else "free", file_maps)


def _several_coils(samples: Samples, scan: KSpace) -> _Model:
    reference, device = samples, samples.k.device
    if scan.calibration is not None:
        lines = np.asarray(scan.calibration.any(0))
        reference = prepare(scan.calibration, lines, oversampled_axes(scan), scan.source, device)
    if (density := reference.density(_CALIBRATION // 2)) < _DENSE:
        raise MpflowError(
            f"{scan.source}: coil maps need a calibration region, but only {density:.0%} of the "
            f"middle {_CALIBRATION} × {_CALIBRATION} of k-space is sampled, not {_DENSE:.0%}"
        )
    covariance = noise_covariance(samples.k, samples.masks, scan.noise)
    return _of_array(calibrate(samples, reference, covariance), samples)


def _scale(model: _Model, kept: tuple[slice, ...]) -> float:
    """The intensity scale, from a few slices cropped as the result will be."""
    span = slice(None, None, math.ceil(model.measurement.shape[-1] / _SCALE_SLICES))
    if not model.measurement[..., span].any():
        span = slice(None)
    image = model.operator.select(2, span).interpolate(model.measurement[..., span])
    return intensity_scale(image[kept].abs().cpu().numpy())


def explain_kspace(scan: KSpace, device: torch.device) -> Measured:
    samples = prepare(scan.data, scan.mask, oversampled_axes(scan), scan.source, device)
    slices, coils, rows, cols = samples.k.shape
    height, width = scan.crop or (rows, cols)
    shape, kept = (height, width, slices), (middle(rows, height), middle(cols, width))
    model = _one_coil(samples, scan) if coils == 1 else _several_coils(samples, scan)
    scale = _scale(model, kept)
    depth = negative_depth(model.operator, model.measurement, model.noise, scale)
    y = model.measurement
    if depth:  # priors know no negative tissue, so they are shown the image raised above zero
        y += model.operator.forward(y.real.new_full((rows, cols, slices), depth))
    maps = np.broadcast_to(np.complex64(1), (1, *shape))
    if model.file_maps is not None:
        maps = model.file_maps[:, kept[0], kept[1]].cpu().numpy()
    findings = {"acceleration": round(1 / float(scan.mask.mean()), 2), "phase": model.kind_of_phase}
    if coils > 1:
        findings |= {"coils": coils, "virtual_coils": len(y)}
    remarks = {"negative_tissue": depth, "spikes": samples.spikes}
    findings |= {key: value for key, value in remarks.items() if value}
    return Measured(
        model.operator,
        y,
        model.noise,
        scale + depth,
        shape,
        scan.affine,
        findings,
        {"coil_maps": maps},
        model.phase,
        (rows, cols, slices),
        -depth,
        f"k-space from {coils} coil{'s' * (coils > 1)}, undersampled {findings['acceleration']} "
        f"times, with a {model.kind_of_phase} phase",
    )
