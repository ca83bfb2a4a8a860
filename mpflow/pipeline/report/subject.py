"""What the page of one reconstruction is about."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from mpflow.pipeline.reconstruct.case import Case
from mpflow.pipeline.report.fit import Fit
from mpflow.pipeline.report.verdict import Record, guides_of
from mpflow.scans.types import Image, Scan, Stacks


def name_of(scan: Scan) -> str:
    return Path(scan.source).name  # a folder can name a patient


@attrs.frozen(eq=False)
class Subject:
    """A result as its files hold it, and its inputs."""

    data: np.ndarray
    std: np.ndarray | None
    record: Record  # its sidecar
    scan: Scan
    guides: Sequence[Image]
    case: Case
    fit: Fit

    @property
    def inferred(self) -> Record:
        return self.record["inferred"]

    @property
    def found_of_stacks(self) -> list[tuple[Image, Record]]:
        """Empty for a single scan."""
        images = self.scan.images if isinstance(self.scan, Stacks) else ()
        return list(zip(images, self.inferred.get("stacks", ()), strict=False))

    @property
    def found_of_scans(self) -> Sequence[tuple[Scan, Record]]:
        """For each stack, or else for the single scan."""
        return [*self.found_of_stacks] or [(self.scan, self.inferred)]

    @property
    def found_of_guides(self) -> list[tuple[Image, Record]]:
        return list(zip(self.guides, guides_of(self.inferred), strict=True))

    @property
    def used_guides(self) -> list[Image]:
        return [guide for guide, found in self.found_of_guides if found.get("used", True)]

    def on_grid(self, volume: np.ndarray) -> Image:
        return Image(volume, self.case.output.affine, forms=self.case.output.forms)
