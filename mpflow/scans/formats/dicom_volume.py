"""The volumes in a set of DICOM files, and what may be wrong with each."""

from contextlib import suppress

import attrs
import numpy as np
import pydicom

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_contrast import contrast
from mpflow.scans.formats.dicom_frames import Frame, Stray
from mpflow.scans.formats.dicom_groups import Frames, group_by, group_frames, series_of
from mpflow.scans.formats.dicom_header import Tags, discreetly
from mpflow.scans.formats.dicom_kinds import IMAGINARY, MAGNITUDE, PHASE, REAL, Acquisition
from mpflow.scans.formats.dicom_losses import check_losses
from mpflow.scans.formats.dicom_pixels import read_pixels
from mpflow.scans.formats.stack import LPS_TO_RAS, stack
from mpflow.scans.formats.volume import as_image, check_affine
from mpflow.scans.limits import check_size
from mpflow.scans.types import Image, Shape

_MOSAICS = {"MOSAIC", "VFRAME"}  # Siemens's term and UIH's


@attrs.frozen(eq=False)
class Volume:
    """Frames that belong together. They need not form a stack; `layout` checks that."""

    frames: Frames
    others: Frames  # the first frame of each other volume of its series
    strays: list[Stray]  # all that were found with it
    notes: tuple[str, ...] = ()  # on how its slices were found

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @property
    def shape(self) -> Shape:
        return *self.first.size, len(self.frames)

    @property
    def acquisition(self) -> Acquisition:
        return self.first.acquisition

    @property
    def is_real_part(self) -> bool:
        """Whether it is the real part of a scan that also has a magnitude image."""
        kinds = {other.acquisition.kind for other in self.others}
        return self.acquisition.kind == REAL and MAGNITUDE in kinds

    @property
    def unfit(self) -> str | None:
        """Why its values are not the intensities of tissue."""
        kind, others = self.acquisition.kind, {other.acquisition.kind for other in self.others}
        if not self.first.is_grey:
            return "it holds colour or inverted pictures, not MR intensities"
        # A real part without an imaginary one, after an inversion, has been corrected for phase.
        signed = self.acquisition.inverted and IMAGINARY not in others
        if kind in (PHASE, IMAGINARY) or (kind == REAL and not signed):
            return f"it holds {kind} images; pass the magnitude"
        return None

    @property
    def summary(self) -> str:
        first, scan = self.first, self.acquisition
        parts = [" × ".join(map(str, self.shape))]
        parts += [f"{first.thickness:g} mm thick"] if first.thickness else []
        times = {"TE": scan.echo, "TR": scan.repetition}
        parts += [f"{key} {ms:g} ms" for key, ms in times.items() if ms]
        parts += [scan.kind] if scan.kind != MAGNITUDE else []
        return f"series {first.identity.number} ({', '.join(parts)})"

    def __str__(self) -> str:
        return f"{self.summary}: {self.first.file}"

    def layout(self, name: str) -> tuple[Frames, np.ndarray]:
        """The frames from first to last, and the affine.

        The third axis runs from one stated position to the next, so a gantry tilt is a shear.
        """
        frames, first, affine = self.frames, self.first, np.eye(4)
        if self.acquisition.types & _MOSAICS:
            raise MpflowError(f"{name}: it is a mosaic; convert it to NIfTI with dcm2niix")
        affine[:3, :3] = np.stack([*first.steps, first.normal * (first.thickness or 1)], 1)
        check_affine(affine, name)
        if len(frames) > 1:
            order, affine[:3, 2] = stack([f.position for f in frames], first.normal, name)
            frames = [frames[index] for index in order]
        check_size(self.shape, name)
        affine[:3, 3] = frames[0].position
        return frames, LPS_TO_RAS @ affine

    def tags(self) -> Tags:
        """The header of its first frame. Use it `discreetly`."""
        header = pydicom.dcmread(self.first.file, stop_before_pixels=True, force=True)
        return Tags(header, self.first.index)

    def check(self, name: str) -> tuple[str, ...]:
        """Refuses unfit values and damaged slices. Returns notes on other damaged files."""
        if self.unfit:
            raise MpflowError(f"{name}: {self.unfit}")
        return check_losses(self.frames, self.strays)

    def read(self, name: str) -> Image:
        """Axes run along columns, rows and slices, as in the stored pictures."""
        notes = self.notes + self.check(name)
        frames, affine = self.layout(name)
        if not self.others and (stated := self.first.stated_count) > len(frames):
            notes += (f"its header counts {stated} images, but only {len(frames)} were found",)
        voxels = np.empty(self.shape, np.float32, order="F")
        for placed in group_by(enumerate(frames), lambda item: item[1].file):
            pixels = read_pixels(placed[0][1].file)
            for index, frame in placed:
                voxels[..., index] = pixels[frame.index].T * frame.slope + frame.intercept
        image, thickness = as_image(voxels, affine, name), (None, None, frames[0].thickness)
        image = attrs.evolve(image, thickness=thickness, notes=notes)
        # A fault in a field that only tells the contrast is no reason to refuse the image.
        with suppress(MpflowError), discreetly(self.first.file):
            image = attrs.evolve(image, contrast=contrast(self.tags()))
        return image


def find_volumes(frames: Frames, strays: list[Stray]) -> list[Volume]:
    return [
        Volume(group, [other[0] for other in groups if other is not group], strays)
        for groups in group_by(group_frames(frames), series_of)
        for group in groups
    ]
