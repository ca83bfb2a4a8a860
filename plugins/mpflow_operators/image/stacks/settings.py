"""The `stacks` operator."""

from typing import Any

import attrs
import numpy as np
import torch
from nibabel.affines import from_matvec, voxel_sizes

from mpflow.protocols import FALLBACK, ForwardOperator, Measured
from mpflow.toolkit import (
    NOISE_FLOOR,
    SHARPER,
    Image,
    MpflowError,
    Scan,
    Shape,
    Stacks,
    carry_mask,
    central,
    check_size,
    coarsened,
    regrid,
    sizes_text,
    widths_along,
)
from mpflow_operators.image.stack_reading import Stack, read_stack
from mpflow_operators.image.stacks.conflicts import without_conflicts
from mpflow_operators.image.stacks.fusion import Member, agreed
from mpflow_operators.image.stacks.joint import JointStacks
from mpflow_operators.image.stacks.offsets import raised_alike
from mpflow_operators.image.stacks.placed import Placed, profile_responses
from mpflow_operators.image.super_resolution import SuperResolution

_MARGIN = 0.75  # slice spacings around the result, where the FFT wraps around
_BEYOND = 2  # voxels past the result, within which a stack still counts
_ITERATIONS = 3  # in the data step of a scan; two lost 0.17 dB, and six gained nothing
_EXACT = 60  # iterations that solve a simulation's data step


def _padded_grid(shape: Shape, affine: np.ndarray, reach: float) -> tuple[Shape, np.ndarray]:
    """Its sizes are multiples of 8, on which the FFT is twice as fast."""
    from scipy.fft import next_fast_len

    margins = np.ceil(reach / voxel_sizes(affine)).astype(int) + 1
    rows, cols, slices = (8 * next_fast_len(-(-int(n) // 8)) for n in shape + 2 * margins)
    corner = [-span.start for span in central((rows, cols, slices), shape)]
    return (rows, cols, slices), affine @ from_matvec(np.eye(3), corner)


def _member(
    stack: Stack, mapping: np.ndarray, shape: Shape, margins: np.ndarray, device: torch.device
) -> Member:
    indices = [np.arange(size, dtype=float) for size in stack.data.shape]
    indices[stack.axis] = (indices[stack.axis] + stack.offsets)[stack.usable]
    data = stack.data.compress(stack.usable, stack.axis) / np.float32(stack.scale)
    placed = Placed.of(
        torch.from_numpy(data).to(device),
        [torch.tensor(along, dtype=torch.float32, device=device) for along in indices],
        mapping,
        profile_responses(stack.profiles, stack.widths),
        shape,
        margins,
    )
    ones = torch.ones_like(placed.values)
    return Member(placed, stack.data.shape, ones, 0 * ones)


def _undersampling(stacks: list[Placed]) -> tuple[float, ...]:
    """The mean width of the stacks' voxels along each axis."""
    widths = [widths_along(stack.mapping[:3, :3], np.eye(4)) for stack in stacks]
    return tuple(np.mean(widths, 0).round(1).tolist())


@attrs.frozen
class SeveralStacks(SuperResolution):
    """Stacks of one contrast, each with its own tilt, motion, profile, shading and noise."""

    def build(self, shape: Shape, generator: torch.Generator) -> ForwardOperator:  # type: ignore[override]
        """One untilted stack across each axis whose factor is over 1; by default, two at 5."""
        stacks, device = [], generator.device
        for axis, factor in enumerate(self.factors or (1, 5, 5)):
            if factor > 1:
                size = [max(round(n / factor), 1) if a == axis else n for a, n in enumerate(shape)]
                profile = {"gaussian" if self.profile == "auto" else self.profile: 1.0}
                responses = profile_responses({axis: profile}, {axis: self.width or 1.0})
                indices = [torch.arange(float(n), device=device) for n in size]
                blank, mapping = torch.zeros(size, device=device), regrid(np.eye(4), shape, size)
                stacks.append(Placed.of(blank, indices, mapping, responses, shape, np.ones(3)))
        weights = [torch.ones_like(stack.values) for stack in stacks]
        return JointStacks(stacks, weights, _undersampling(stacks), _EXACT)

    def recognises(self, scan: Scan) -> float:
        return FALLBACK * isinstance(scan, Stacks)

    def _coarse_axes(self, image: Image) -> list[int]:
        coarse = (image.spacing > SHARPER * self.voxel) & (np.array(image.data.shape) > 1)
        return np.flatnonzero(coarse).tolist()

    def _read(self, image: Image, affine: np.ndarray) -> Stack:
        """Detail that is finer than the result's voxels could never be explained, so it goes."""
        cut = coarsened(image, widths_along(affine[:3, :3], image.affine))
        return read_stack(self, cut, self._coarse_axes(cut))

    def _grid(self, first: Image) -> tuple[Shape, np.ndarray]:
        shape = self._fine_shape(first) if self._coarse_axes(first) else first.data.shape
        return shape, regrid(first.affine, first.data.shape, shape)

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if not isinstance(scan, Stacks) or self.factors is not None:
            raise MpflowError(
                f"{scan.source}: the operator 'stacks' takes several images, and their voxel "
                "sizes from their headers and not from operator.factors"
            )
        shape, affine = scan.grid or self._grid(scan.images[0])
        read, spacing = [self._read(image, affine) for image in scan.images], voxel_sizes(affine)
        read = raised_alike(read, scan.motions)
        reach = _MARGIN * max(voxel_sizes(stack.affine).max() for stack in read)
        full, around = _padded_grid(shape, affine, reach)
        check_size(full, f"{scan.source}, once refined")
        margins, members = np.maximum(np.subtract(full, shape) // 2 - _BEYOND, 1), []
        for image, stack, motion in zip(scan.images, read, scan.motions, strict=True):
            mapping = np.linalg.solve(motion @ around, stack.affine)
            members.append(_member(stack, mapping, full, margins, device))
            if not len(members[-1].gain):
                raise MpflowError(f"{image.source}: it lies outside the result's field of view")
        members = agreed(members, spacing)

        noises = [
            max(s.noise / s.scale, NOISE_FLOOR) / m.gain for s, m in zip(read, members, strict=True)
        ]
        # Priors expect an operator that keeps no more than all of a flat image.
        density = sum(1 / abs(float(np.linalg.det(m.placed.mapping))) for m in members)
        noise = min(float(each.median()) for each in noises) / max(density, 1) ** 0.5
        weights = [m.taper(spacing) * noise / n for m, n in zip(members, noises, strict=True)]
        stacks, scale = [member.placed for member in members], read[0].scale
        operator = JointStacks(stacks, weights, _undersampling(stacks), _ITERATIONS)
        sizes = [member.size for member in members]
        operator, conflicts = without_conflicts(operator, sizes, noise, min(density, 1))
        support, found = np.zeros(shape, bool), []
        for stack, member, conflict in zip(read, members, conflicts, strict=True):
            to_stack = np.linalg.solve(around @ member.placed.mapping, affine)
            support |= carry_mask(np.ones(stack.data.shape, bool), to_stack, shape)
            found.append(
                _findings(stack, member, around, scale) | {"in_conflict": round(conflict, 3)}
            )
        return Measured(
            operator,
            operator.measurement() * scale,
            noise * scale,
            scale,
            shape,
            affine,
            {"stacks": found},
            full_shape=full,
            offset=read[0].offset,
            summary=f"{len(read)} stacks, joined into voxels of {sizes_text(spacing)} mm",
            support=support,
        )


def _findings(stack: Stack, member: Member, around: np.ndarray, scale: float) -> dict[str, Any]:
    return stack.findings | {
        "gain": round(float(member.gain.median()) * stack.scale / scale, 3),
        "noise": stack.noise,
        "summary": stack.summary,
        "transform": (stack.affine @ np.linalg.inv(around @ member.placed.mapping)).tolist(),
    }
