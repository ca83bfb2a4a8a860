"""Turning a volume into slices and back."""

from collections.abc import Sequence
from itertools import product

import attrs
from torch import Tensor

from mpflow.numerics.cg import inner
from mpflow.protocols import ForwardOperator, complete_operator
from mpflow.solver.windows import Box

_NARROWEST = 16  # pixels; a narrower strip shows a prior too little


@attrs.frozen
class Plane:
    """The volume's axes that serve as (slices, rows, cols), and which of those are mirrored."""

    order: tuple[int, ...]
    mirrored: tuple[int, ...] = ()

    def slices(self, volume: Tensor) -> Tensor:
        turned = volume.permute(self.order)
        return turned.flip(self.mirrored) if self.mirrored else turned

    def volume(self, slices: Tensor) -> Tensor:
        upright = slices.flip(self.mirrored) if self.mirrored else slices
        return upright.movedim((0, 1, 2), self.order)

    def volume_box(self, box: Box, shape: Sequence[int]) -> tuple[slice, ...]:
        """Where a box of the slices lies in a volume of this shape."""
        spans = list(box)
        for at in self.mirrored:
            size = shape[self.order[at]]
            spans[at] = slice(size - box[at].stop, size - box[at].start)
        return tuple(spans[self.order.index(axis)] for axis in range(3))

    def add(self, volume: Tensor, box: Box, slices: Tensor) -> None:
        """Add slices to their place in a volume."""
        volume[self.volume_box(box, volume.shape)].add_(self.volume(slices))


def choose_planes(operator: ForwardOperator, shape: tuple[int, ...]) -> list[Plane]:
    """The views that a prior may work in, best first.

    The coarsest axis runs along the columns, as in training, so a thick axis lies in the plane.
    """
    coarseness, free = operator.undersampling, operator.free_axes
    if not free:
        free = (min((2, 1, 0), key=lambda axis: coarseness[axis]),)
    orders = []
    for normal in sorted(free, key=lambda axis: (shape[axis], axis)):  # the largest planes first
        in_plane = sorted({0, 1, 2} - {normal}, key=lambda axis: (coarseness[axis], axis))
        orders.append((normal, *in_plane))
    orders = [order for order in orders if shape[order[1]] >= _NARROWEST] or orders[:1]
    mirrors = [(), (1, 2), (1,), (2,)]
    if len(orders) == 1:  # with one plane only, its transpose is the next best view
        normal, rows, cols = orders[0]
        if coarseness[rows] == coarseness[cols]:
            orders.append((normal, cols, rows))
    return [Plane(order, mirror) for mirror, order in product(mirrors, orders)]


@attrs.frozen(eq=False)
class SliceOperator(ForwardOperator):
    """An operator as seen from a plane. Its measurement keeps the operator's own layout."""

    operator: ForwardOperator = attrs.field(converter=complete_operator)
    plane: Plane
    sampled: Tensor | int = attrs.Factory(lambda self: self.operator.sampled, takes_self=True)

    @property
    def separable(self) -> bool:
        return self.plane.order[0] in self.operator.free_axes

    def crop_slices(
        self, box: Box, like: Tensor
    ) -> "tuple[SliceOperator, tuple[slice, ...]] | None":
        """As `crop`, for a box of slices that are shaped `like` these."""
        found = self.operator.crop(self.plane.volume_box(box, self.plane.volume(like).shape))
        return found and (SliceOperator(found[0], self.plane), found[1])

    def forward(self, x: Tensor) -> Tensor:
        return self.operator.forward(self.plane.volume(x))

    def adjoint(self, y: Tensor) -> Tensor:
        return self.plane.slices(self.operator.adjoint(y))

    def interpolate(self, y: Tensor) -> Tensor:
        return self.plane.slices(self.operator.interpolate(y))

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        return self.plane.slices(self.operator.prox(self.plane.volume(x), y, weight))

    def is_kspace(self, y: Tensor) -> bool:
        return self.operator.is_kspace(y)

    def energy(self, y: Tensor) -> Tensor:
        """The squared norm of each slice's share of a measurement."""
        if not self.separable:
            return inner(y, y).reshape(1, 1, 1)
        by_slice = y.movedim(self.plane.order[0] - 3, 0).flatten(1)
        return inner(by_slice, by_slice, (1,))[..., None]
