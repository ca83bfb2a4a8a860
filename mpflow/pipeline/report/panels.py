"""One volume as a page shows it: with its title, its legend and its colour bar."""

import attrs
import numpy as np

from mpflow.pipeline.report.pictures import (
    WHITE,
    Limits,
    colour_bar,
    edges_of,
    grey_limits,
    picture,
)
from mpflow.pipeline.report.slices import Cut
from mpflow.pipeline.report.verdict import Record
from mpflow.scans.types import Image


@attrs.frozen(eq=False)
class Panel:
    title: str
    legend: str
    image: Image  # on any grid, in the result's space
    limits: Limits = attrs.Factory(lambda self: grey_limits(self.image), takes_self=True)
    colours: str = "gray"
    unit: str = ""  # of the limits, where it is not the image's own
    outline: "Panel | None" = None  # its edges are drawn over this one

    @property
    def bar(self) -> str:
        return colour_bar(self.colours)

    @property
    def ends(self) -> list[str]:
        """The labels of the colour bar."""
        return [f"{float(f'{limit:.3g}'):g}{self.unit}".replace("-", "−") for limit in self.limits]

    def picture(self, cut: Cut) -> str:
        other = self.outline
        edges = edges_of(cut.of(other.image), other.limits) if other else None
        return picture(cut.of(self.image), self.limits, self.colours, edges)


def placed(image: Image, transform: np.ndarray | list) -> Image:
    """In the result's space. A stored transform takes a point there to that in the image."""
    return attrs.evolve(image, affine=np.linalg.solve(transform, image.affine))


def tissue_limits(inferred: Record, stack: Record | None = None) -> Limits:
    """For a result, or for one of its stacks, so that the same tissue has the same grey in all."""
    stack = stack or inferred.get("stacks", [inferred])[0]
    black = stack.get("offset", 0)
    return black, black + WHITE * inferred["scale"] * stack.get("gain", 1)
