"""What plugins implement, and the values that pass between them.

Operators see volumes of three axes. Priors, guidance and samplers see a batch of slices,
`(slices, rows, cols)`, scaled so that bright tissue is near 1.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np
import torch
from torch import Generator, Tensor

from mpflow.scans.types import Scan, Shape

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much
NEIGHBOURS = 2  # slices on each side that a `Context` carries


def silent(what: str, done: int, total: int) -> None:
    """The `Progress` that reports nothing."""


class ForwardOperator(Protocol):
    """A linear map A from a volume to its measurement.

    It may also offer any of these; `mpflow.numerics.operators` supplies what is missing.

    - `prox(x, y, weight)`: argmin over v of ‖A v − y‖² + weight·‖v − x‖².
    - `interpolate(y)`: the plain estimate that a viewer would show.
    - `sampled`: a mask that broadcasts to the measurement, false where nothing is measured.
    - the members of `SliceWise`.
    """

    def forward(self, x: Tensor) -> Tensor: ...

    def adjoint(self, y: Tensor) -> Tensor:
        """Its dtype is the volume's: real, or complex where the phase is unknown."""


@runtime_checkable
class SliceWise(Protocol):
    """An operator that can be solved a few slices at a time.

    The last three axes of its measurement stand for the three axes of the volume.
    """

    @property
    def free_axes(self) -> tuple[int, ...]:
        """The axes along which each slice is measured on its own."""

    @property
    def undersampling(self) -> tuple[float, ...]:
        """For each axis, roughly how many times too coarse the measurement is."""

    def select(self, axis: int, span: slice) -> ForwardOperator:
        """The operator for these slices of a free axis."""


@attrs.frozen(eq=False)
class Measured:
    """A scan explained as y = A x + noise, in the scan's units."""

    operator: ForwardOperator
    measurement: Tensor
    noise: float  # standard deviation of each real number measured
    scale: float  # the intensity of bright tissue in x
    shape: Shape  # of the result
    affine: np.ndarray | None  # of the result, where the scan has a position
    findings: Mapping[str, Any] = attrs.field(factory=dict)  # printed, and kept as JSON
    extras: Mapping[str, np.ndarray] = attrs.field(factory=dict)  # for Python callers: coil maps
    phase: Tensor | None = None  # of unit size; what the operator multiplies x by, if anything
    full_shape: Shape | None = None  # of x, where the result is only its central part
    offset: float = 0.0  # taken off the scan to make `measurement`, and added back to the result


class Acquisition(Protocol):
    """An operator's settings: the class that an operator plugin registers.

    With `build` alone, a scan is taken to be an image on the same grid as its result.
    """

    def build(self, shape: Shape, generator: Generator) -> ForwardOperator:
        """The operator for a volume of this shape, on the generator's device."""


@runtime_checkable
class ScanAcquisition(Protocol):
    """An `Acquisition` that can work its operator out from a scan."""

    def recognises(self, scan: Scan) -> bool:
        """Whether to use this operator when the recipe names none."""

    def explain(self, scan: Scan, device: torch.device) -> Measured: ...


@attrs.frozen(eq=False)
class Context:
    """What is known of a batch of slices before sampling begins.

    Each `_stack` is real, `(slices, 2·NEIGHBOURS + 1, rows, cols)`, with the slice itself in the
    middle. A neighbour that does not exist repeats the nearest one that does.
    """

    contrast: str
    aux_contrast: str
    first_stack: Tensor  # the linear estimate from the measurement alone
    aux_stack: Tensor  # zero where the aux is absent
    seen_stack: Tensor  # the aux, blurred as the measurement was; for k-space, the aux itself
    coverage: Tensor  # (slices, rows, cols): 1 where there is an aux, 0 where there is none
    noise: float
    gain: float  # ‖A 1‖² / ‖1‖²

    @property
    def aux(self) -> Tensor:
        return self.aux_stack[:, NEIGHBOURS]

    @property
    def first(self) -> Tensor:
        return self.first_stack[:, NEIGHBOURS]

    def without_aux(self) -> "Context":
        blank = torch.zeros_like(self.aux_stack)
        return attrs.evolve(self, aux_stack=blank, seen_stack=blank, coverage=blank[:, 0])


@attrs.frozen(eq=False)
class Estimate:
    """A denoiser's answer."""

    image: Tensor
    spread: Tensor | float | None = None  # one number: how far the data may move it, if known
    features: Any = None  # handed back to the denoiser at the next step


class Denoiser(Protocol):
    def __call__(self, noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
        """The expected clean slices, given `noisy` = clean + level·(unit white noise)."""


class Prior(Protocol):
    def bind(self, context: Context) -> Denoiser: ...


GuidanceLoss = Callable[[Tensor], Tensor]  # (slices, rows, cols) -> (slices,), differentiable


class AuxGuidance(Protocol):
    def bind(self, context: Context) -> GuidanceLoss:
        """How badly each slice disagrees with the aux, where the aux covers it."""


@attrs.frozen(eq=False)
class Posterior:
    """All that a sampler needs, for one batch of slices. The slices may be complex."""

    operator: ForwardOperator  # takes (slices, rows, cols)
    measurement: Tensor
    interpolated: Tensor
    first: Tensor  # the linear estimate: `interpolated` after one data step
    context: Context
    denoise: Denoiser
    guidance: GuidanceLoss | None
    prox: Callable[[Tensor, Tensor, Tensor | float], Tensor]  # (x, y, weight), as the operator's
    # Squared norm of something shaped like the measurement: (slices, 1, 1), or (1, 1, 1) where
    # the operator mixes the slices.
    energy: Callable[[Tensor], Tensor]

    @property
    def noise(self) -> float:
        return self.context.noise

    def misfit(self, x: Tensor) -> Tensor:
        """‖A x − y‖² of each slice."""
        return self.energy(self.operator.forward(x) - self.measurement)


@attrs.frozen(eq=False)
class State:
    """A sampler between two steps. It is all that is needed to go on."""

    x: Tensor  # the sampler's own variable
    image: Tensor  # the result, were it to stop here
    step: int = 0
    carry: Any = None


class Sampler(Protocol):
    """It may set `uses_prior = False` or `uses_guidance = False`, and `whole_volume = True` to
    be given all slices at once. It runs under `torch.no_grad()`."""

    @property
    def steps(self) -> int: ...

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        """`seed` is unit white noise, shaped like the slices."""

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State: ...


class Seeder(Protocol):
    def seed(self, sampler: Sampler, posterior: Posterior, generator: Generator) -> State:
        """The state that the sampler goes on from."""


@attrs.frozen(eq=False)
class Comparison:
    """A result beside its truth: volumes with slices last, in the same units."""

    result: Tensor
    truth: Tensor
    region: Tensor  # bool: the voxels to score
    peak: float  # the data range; it comes from the truth, never from the result
    operator: ForwardOperator | None = None
    result_labels: Tensor | None = None
    truth_labels: Tensor | None = None


class Metric(Protocol):
    """It may also offer `score_and_map(comparison)`, which gives a volume beside the score."""

    def score(self, comparison: Comparison) -> float: ...


@attrs.frozen
class TrainingJob:
    """Where a trainer reads and writes."""

    folders: tuple[Path, ...]  # BIDS datasets
    output: Path
    device: torch.device = attrs.field(factory=lambda: torch.device("cpu"))
    seed: int = 0
    progress: Progress = silent


class Trainer(Protocol):
    def train(self, job: TrainingJob) -> Mapping[str, float]:
        """Write weights into `job.output`, going on from its checkpoints. Returns figures."""
