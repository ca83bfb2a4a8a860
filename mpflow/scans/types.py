"""What a reader returns. Volumes keep their file's axis order, with slices last."""

import attrs
import numpy as np

Shape = tuple[int, int, int]
Grid = tuple[Shape, np.ndarray]  # with its affine


@attrs.frozen(eq=False)
class Forms:
    """What NIfTI's two forms say of an affine. By default it is in the scanner's coordinates."""

    qform_code: int = 1
    sform_code: int = 1
    to_qform: np.ndarray = attrs.Factory(lambda: np.eye(4))  # where the two forms differ


NO_POSITION = Forms(0, 0)


@attrs.frozen(eq=False)
class Image:
    """A real volume."""

    data: np.ndarray  # float32, three axes, finite, in the file's units
    affine: np.ndarray  # voxel indices to RAS millimetres
    source: str = "image"  # how messages name it
    contrast: str | None = None  # where the file's name says
    thickness: tuple[float | None, ...] = (None, None, None)  # mm, where a header says
    forms: Forms = Forms()
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to read
    made_from: tuple[np.ndarray, ...] = ()  # for a reconstruction, the `edges` of its stacks

    @property
    def edges(self) -> tuple[np.ndarray, ...]:
        """The edges of the voxels that were acquired, as the columns of a matrix for each stack."""
        return self.made_from or (self.affine[:3, :3],)

    @property
    def positioned(self) -> bool:
        """False for a bare array, or a header that states no orientation."""
        return bool(self.forms.qform_code or self.forms.sform_code)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)


@attrs.frozen(eq=False)
class KSpace:
    """Cartesian samples of a centred, orthonormal 2-D FFT of each slice."""

    data: np.ndarray  # complex64 (coils, rows, cols, slices), zero where not measured
    mask: np.ndarray  # bool (rows, cols, 1 or slices)
    source: str = "k-space"
    contrast: str | None = None
    crop: tuple[int, int] | None = None  # the central rows and columns that the result keeps
    spacing: tuple[float, float, float] | None = None  # mm
    affine: np.ndarray | None = None  # of the cropped result, where the file has a position
    noise: np.ndarray | None = None  # complex64 (coils, samples) of a noise-only scan
    calibration: np.ndarray | None = None  # a separate scan for coil maps, shaped like `data`
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to read
    forms: Forms = Forms()

    @property
    def positioned(self) -> bool:
        return self.affine is not None


@attrs.frozen(eq=False)
class Stacks:
    """Several images of one contrast. The result takes its units from the first."""

    images: tuple[Image, ...]
    motions: tuple[np.ndarray, ...]  # from millimetres in the result to those in each image
    grid: Grid | None = None  # of the result; by default the first's, refined
    positioned = True

    @property
    def source(self) -> str:
        return self.images[0].source

    @property
    def contrast(self) -> str | None:
        return next((image.contrast for image in self.images if image.contrast), None)

    @property
    def forms(self) -> Forms:
        return self.images[0].forms

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note for image in self.images for note in image.notes)

    @property
    def edges(self) -> tuple[np.ndarray, ...]:
        return tuple(image.affine[:3, :3] for image in self.images)


Scan = Image | KSpace | Stacks
