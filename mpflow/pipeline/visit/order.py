"""The order in which a visit's contrasts are made, and what guides each."""

from collections.abc import Sequence

import attrs
import numpy as np
from nibabel.affines import voxel_sizes

from mpflow.pipeline.visit.choice import EVERYTHING, Choice
from mpflow.pipeline.visit.labels import after_agent
from mpflow.pipeline.visit.series import Series
from mpflow.scans.sharpness import SHARPER, added_sharpness, blur
from mpflow.scans.types import Grid

_ENHANCED = 0.5  # the worth of a guide after contrast agent, whose vessels the scan does not show
_WORTH_TRYING = 0.6  # of the best guide's worth; registration's match then decides between them
_GUIDES = 2  # the default has two views, and each takes one guide
_WHOLE = 0.95  # of the tissue; a 3-D scan often ends a little short of the neck or the ears
_UNSEEN_BLUR = 2  # in voxels; it only ranks the guides of a scan whose header shows no damage


@attrs.frozen(eq=False)
class Step:
    """How one contrast is made."""

    label: str
    stacks: tuple[Series, ...]
    sharp: bool  # its one stack is only resampled
    guides: tuple[str, ...] = ()  # labels of earlier steps, or names of series

    @property
    def edges(self) -> list[np.ndarray]:
        return [series.placed.affine[:3, :3] for series in self.stacks]


def _step(label: str, group: Sequence[Series], grid: Grid) -> Step:
    """A sharp scan stands alone, unless the others show tissue that it does not reach."""

    def reach(one: Series) -> float:
        field = one.image.data.shape, one.placed.affine
        return min(s.tissue_within(grid, field) / max(s.tissue_within(grid), 1) for s in group)

    voxel = voxel_sizes(grid[1]).max()
    sharp = [one for one in group if one.image.spacing.max() <= SHARPER * voxel]
    whole = [one for one in sharp if reach(one) >= _WHOLE]
    return Step(label, tuple(whole[:1] or group), bool(whole))


def _for_named_operator(step: Step) -> Step:
    """An operator's settings describe one scan as it was stored, so that is read again."""
    first = step.stacks[0]
    image = attrs.evolve(first.read(), source=first.name)
    return Step(step.label, (attrs.evolve(first, image=image),), False)


def plan_steps(
    series: Sequence[Series], extra: Sequence[Series], grid: Grid, choice: Choice = EVERYTHING
) -> list[Step]:
    """The best-measured contrast comes first, so that its result can guide the rest.

    A contrast that is still to come guides by its stacks. `extra` images only guide.
    """
    labels = dict.fromkeys(str(one.label) for one in series if choice.makes(str(one.label)))
    extra = [*(one for one in series if one.label not in labels), *extra]
    steps = [_step(label, [s for s in series if s.label == label], grid) for label in labels]
    steps.sort(key=lambda step: (not step.sharp, round(blur(step.edges), 1)))
    for index, step in enumerate(steps):
        coarse = [_UNSEEN_BLUR * edges for edges in step.edges] if step.sharp else step.edges
        if choice.named_operator and (choice.contrasts or not step.sharp):
            step = _for_named_operator(step)
        offers = [(earlier.label, earlier.label, earlier.edges) for earlier in steps[:index]]
        stacks = [*(one for later in steps[index + 1 :] for one in later.stacks), *extra]
        offers += [(one.name, str(one.label), one.placed.edges) for one in stacks]  # type: ignore[misc]
        worth = {
            name: added_sharpness(edges, coarse, voxel_sizes(grid[1]).min())
            * (_ENHANCED if after_agent(label) and not after_agent(step.label) else 1)
            for name, label, edges in offers
            if not step.sharp and choice.may_guide(label)
        }
        ranked = sorted((name for name in worth if worth[name]), key=lambda name: -worth[name])
        guides = [name for name in ranked if worth[name] >= _WORTH_TRYING * worth[ranked[0]]]
        steps[index] = attrs.evolve(step, guides=tuple(guides[:_GUIDES]))
    return steps
