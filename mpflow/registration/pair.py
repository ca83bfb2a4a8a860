"""Two images of one head, enlarged to an adult's size so that one set of distances suits all."""

from functools import cached_property

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.registration.head_size import relative_head_size
from mpflow.registration.pyramid import PyramidLevel, pyramid_level
from mpflow.scans.types import Image

_OVERLAP = 0.1  # of one image's tissue must lie in the other's field of view; chosen by trial


@attrs.frozen(eq=False, slots=False)
class Pair:
    """The images' affines, and every distance in this package, are in the enlarged mm."""

    moving: Image
    fixed: Image
    zoom: np.ndarray  # 4 × 4, from true mm to enlarged mm

    @classmethod
    def of(cls, moving: Image, fixed: Image) -> "Pair":
        zoom = np.diag([*[1 / relative_head_size(moving, fixed)] * 3, 1])
        moving, fixed = (attrs.evolve(i, affine=zoom @ i.affine) for i in (moving, fixed))
        return cls(moving, fixed, zoom)

    @cached_property
    def moving_level(self) -> PyramidLevel:
        return pyramid_level(self.moving, self.fixed)

    @cached_property
    def fixed_level(self) -> PyramidLevel:
        return pyramid_level(self.fixed, self.moving)

    @property
    def plane(self) -> np.ndarray | None:
        """The plane that two thin slabs move in. They cannot show a motion out of it."""
        return None if self.fixed_level.plane is None else self.moving_level.plane

    def in_true_mm(self, motion: np.ndarray) -> np.ndarray:
        true = motion.copy()
        true[:3, 3] /= self.zoom[0, 0]
        return true

    def require_overlap(self) -> None:
        moving, fixed = self.moving_level, self.fixed_level
        for level in fixed, moving:
            if not level.tissue.any():
                raise MpflowError(f"{level.image.source}: it holds no signal")
        if max(moving.share_in_view(fixed.points), fixed.share_in_view(moving.points)) < _OVERLAP:
            gap = np.linalg.norm(fixed.points.mean(0) - moving.points.mean(0)) / self.zoom[0, 0]
            raise MpflowError(
                f"{self.moving.source}: it hardly overlaps {self.fixed.source}; "
                f"their headers put the two heads {gap:.0f} mm apart"
            )
