"""Bringing stacks into agreement, in place and in brightness, and weighting them."""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.toolkit import TISSUE, Shape
from mpflow_operators.image.stacks.joint import FAINTEST
from mpflow_operators.image.stacks.matching import refined_motion, shading
from mpflow_operators.image.stacks.placed import Placed

_COVERED = 0.9  # of one stack's full weight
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


def _matched(member: Member, sums: Tensor, spacing: np.ndarray, fixed: bool) -> Member:
    """`sums` are those of the other stacks. A `fixed` stack keeps its place and its units."""
    stack, gain = member.placed, member.gain
    shared = stack.points.gather(sums[1]).clamp_(0, 1)
    if fixed:
        return attrs.evolve(member, shared=shared)
    others = torch.fft.rfftn(sums[0] / sums[1].clamp(min=FAINTEST))
    common = (shared > _COVERED) & (stack.measure(others) > TISSUE)
    moved = refined_motion(stack, others, common, spacing)
    change = shading(moved, moved.measure(others), common, spacing)
    evened = attrs.evolve(moved, values=moved.values / change)
    return attrs.evolve(member, placed=evened, gain=gain * change, shared=shared)


def agreed(members: Sequence[Member], spacing: np.ndarray) -> list[Member]:
    """Each stack is fitted to the image of those before it, and then to that of all the others.

    The first one stays as it is. Running sums keep the work in proportion to the stacks.
    """
    done, total = [members[0]], _sums(members[0].placed)
    for member in members[1:]:
        done.append(_matched(member, total, spacing, False))
        total += _sums(done[-1].placed)
    for index, member in enumerate(done[:-1]):  # the last one has met all the others
        others = total - _sums(member.placed)
        done[index] = _matched(member, others, spacing, index == 0)
        if 0 < index < len(done) - 2:
            total = others + _sums(done[index].placed)
    return done
