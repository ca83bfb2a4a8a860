"""Raising stacks with negative tissue by one amount.

Each stack is raised by the depth of the fluid that it shows itself. A stack that misses that fluid,
or blurs it away, would then differ from the others by an offset, which no gain can make up for.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.toolkit import spread_over
from mpflow_operators.image.stack_reading import Stack
from mpflow_operators.image.stacks.matching import FEWEST

_POINTS = 50_000  # enough for quantiles
_QUANTILES = 0.2, 0.95  # the lower one lies above the fluid, whose depth depends on the blur
_UNEQUAL = 0.05  # of bright tissue; equal offsets were read to within 0.01


def _against(stack: Stack, first: Stack, to_first: np.ndarray) -> tuple[float, float]:
    """The stack's gain over the first, and how much further it was raised, in the first's units."""
    indices = spread_over(stack.data.size, _POINTS)
    own = np.column_stack(np.unravel_index(indices, stack.data.shape))
    theirs = apply_affine(to_first, own).round().astype(int)
    inside = ((theirs >= 0) & (theirs < first.data.shape)).all(1)
    if inside.sum() >= FEWEST:
        dark, bright = np.quantile(stack.data[*own[inside].T], _QUANTILES)
        low, high = np.quantile(first.data[*theirs[inside].T], _QUANTILES)
        if high > max(low, -first.offset) and bright > max(dark, -stack.offset):
            seen = dark * (high - low) / (bright - dark) - low
            # This holds if zero means no signal in both files, which it does not after z-scoring.
            gain = (bright + stack.offset) / (high + first.offset)
            further = first.offset - stack.offset / gain
            if abs(further) > _UNEQUAL * first.scale and abs(seen - further) < abs(seen):
                return float(gain), float(further)
    return stack.scale / first.scale, 0.0


def _raised(stack: Stack, amount: float) -> Stack:
    offset, data = stack.offset - amount, stack.data + np.float32(amount)
    findings = stack.findings | {"offset": offset}
    return attrs.evolve(
        stack, data=data, offset=offset, scale=stack.scale + amount, findings=findings
    )


def raised_alike(stacks: list[Stack], motions: Sequence[np.ndarray]) -> list[Stack]:
    """`motions` lead from millimetres in the result to those in each stack."""
    if not any(stack.offset for stack in stacks):
        return stacks
    first, found = stacks[0], [(1.0, 0.0)]
    for stack, motion in zip(stacks[1:], motions[1:], strict=True):
        to_first = np.linalg.solve(first.affine, motions[0] @ np.linalg.solve(motion, stack.affine))
        found.append(_against(stack, first, to_first))
    furthest = max(further for _, further in found)
    return [
        _raised(stack, gain * (furthest - further)) if further < furthest else stack
        for stack, (gain, further) in zip(stacks, found, strict=True)
    ]
