"""Bringing stacks into agreement, in place and in brightness, and weighting them."""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.toolkit import TISSUE, Shape
from mpflow_operators.image.stacks.joint import FAINTEST
from mpflow_operators.image.stacks.matching import FEWEST, refined_motion, shading, slice_gains
from mpflow_operators.image.stacks.placed import Placed

_COVERED = 0.9  # of one stack's full weight
_WITHIN = 0.98  # of a slice's profile; this halved the error in motion where tissue meets a face
_MOST = 0.6  # of the common voxels; slabs that share only a slice or two would be moved wrongly
_TAPER_MM = 8  # over which a stack hands over to the others, so that its edge leaves no seam


@attrs.frozen(eq=False)
class Member:
    """A stack whose values have been divided by its gain, so that bright tissue is near 1."""

    placed: Placed
    size: Shape  # of the whole stack
    gain: Tensor  # at each voxel
    shared: Tensor  # at each voxel, how fully other stacks cover it, from 0 to 1

    def taper(self, spacing: np.ndarray) -> Tensor:
        """From 1 down to near 0 at the stack's faces, but only where others take over."""
        indices, edges = self.placed.indices, self.placed.mapping[:3, :3] * spacing[:, None]
        size, mm = (
            indices.new_tensor(v)[:, None] for v in (self.size, np.linalg.norm(edges, axis=0))
        )
        depth = (torch.minimum(indices + 1, size - indices) * mm).amin(0)
        return 1 - self.shared * (1 - depth / _TAPER_MM).clamp(0, 0.95)


def _sums(stack: Placed) -> Tensor:
    """The stack's interpolation, and that of ones."""
    parts = [stack.interpolated(values) for values in (stack.values, torch.ones_like(stack.values))]
    return torch.stack([torch.fft.irfftn(part, stack.shape) for part in parts])


def _registered(
    stack: Placed, others: Tensor, cover: Tensor, common: Tensor, spacing: np.ndarray
) -> Placed:
    # A slice that reaches past the others' faces is darker in their image, and would be pulled in.
    within = common & (stack.measure(torch.fft.rfftn((cover > _COVERED).float())) > _WITHIN)
    enough = within.sum() > _MOST * common.sum()
    return refined_motion(stack, others, within, spacing) if enough else stack


def _matched(member: Member, sums: Tensor, spacing: np.ndarray, fixed: bool) -> Member:
    """`sums` are those of the other stacks. A `fixed` stack keeps its place and its units."""
    stack, gain = member.placed, member.gain
    shared = stack.points.gather(sums[1]).clamp_(0, 1)
    others = torch.fft.rfftn(sums[0] / sums[1].clamp(min=FAINTEST))
    predicted = stack.measure(others)
    common = (shared > _COVERED) & (predicted > TISSUE)
    moved = stack if fixed else _registered(stack, others, sums[1], common, spacing)
    predicted = predicted if moved is stack else moved.measure(others)
    change = slice_gains(moved, predicted * shading(moved, predicted, common, spacing), common)
    if not fixed:
        change *= shading(moved, predicted * change, common, spacing)
    evened = attrs.evolve(moved, values=moved.values / change)
    return attrs.evolve(member, placed=evened, gain=gain * change, shared=shared)


def _meets(member: Member, sums: Tensor) -> bool:
    return int((member.placed.points.gather(sums[1]) > _COVERED).sum()) >= FEWEST


def agreed(members: Sequence[Member], spacing: np.ndarray) -> list[Member]:
    """Each stack is fitted to the image of those before it, and then to that of all the others.

    The first one keeps its place. Running sums keep the work in proportion to the stacks.
    """
    done, total = {0: members[0]}, _sums(members[0].placed)
    while waiting := [index for index in range(len(members)) if index not in done]:
        # A slab that meets none of those waits for a stack that joins them.
        index = next((index for index in waiting if _meets(members[index], total)), waiting[0])
        done[index] = _matched(members[index], total, spacing, False)
        total += _sums(done[index].placed)
    *again, last = done
    for index in again:
        others = total - _sums(done[index].placed)
        done[index] = _matched(done[index], others, spacing, index == 0)
        if index == 0 and (done[0].gain > 1).any():
            again.append(last)  # it has met all the others, but not the first one's dimmed slices
        if index != again[-1]:
            total = others + _sums(done[index].placed)
    return [done[index] for index in range(len(members))]
