"""What plugins implement, and the values that pass between them.

Every member that the core uses is declared here. One with a body or a value is optional, and
`complete` supplies that default. Operators see volumes of three axes. Priors, guidance and
samplers see a batch of slices, `(slices, rows, cols)`, scaled so that bright tissue is near 1.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Protocol

import attrs
import numpy as np
import torch
from torch import Generator, Tensor

from mpflow.numerics.cg import damped_least_squares, inner
from mpflow.scans.types import Scan, Shape

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much
NEIGHBOURS = 2  # slices on each side that a `Context` carries
FALLBACK = 0.1  # the strength with which the built-in operators recognise a scan
_ITERATIONS = 50  # at most, of conjugate gradients in the default data step


def silent(what: str, done: int, total: int) -> None:
    """The `Progress` that reports nothing."""


class _Completed:
    """It keeps the part's other attributes, as a seeder may read the settings of its sampler."""

    _from: tuple[type, Any]  # the protocol and the part

    def __getattr__(self, name: str) -> Any:
        return getattr(self._from[1], name)

    def __reduce__(self) -> tuple[Any, ...]:
        return complete, self._from


@cache
def _defaults(protocol: type) -> tuple[type, list[str]]:
    names = {name for base in protocol.__mro__ for name in vars(base)}
    members = [name for name in {*names, *protocol.__annotations__} if not name.startswith("_")]
    return type(protocol.__name__, (_Completed, protocol), {}), members


def complete(protocol: type, part: Any) -> Any:
    """`part`, with the protocol's default for each member that it lacks."""
    if part is None or protocol in type(part).__mro__:
        return part
    blank, members = _defaults(protocol)
    whole = blank()
    whole._from = protocol, part
    for name in (name for name in members if hasattr(part, name)):
        # A setting that happens to share a method's name, such as `contrasts`, is not that method.
        if callable(own := getattr(part, name)) or not callable(getattr(protocol, name, None)):
            vars(whole)[name] = own
    return whole


def overrides(part: Any, default: Callable[..., Any]) -> bool:
    """Whether a completed part has a method of its own in place of this default."""
    method = getattr(part, default.__name__)
    return getattr(method, "__func__", method) is not default


class Part(Protocol):
    """What any component may offer."""

    def files(self) -> list[Path]:
        """The files that it reads, such as weights. Their hashes go into the sidecar."""
        return []


class ForwardOperator(Protocol):
    """A linear map A from a volume to its measurement.

    Where it has `free_axes`, the last three axes of its measurement stand for those of the volume.
    """

    sampled: Tensor | int = 1  # broadcasts to the measurement; false where nothing is measured
    free_axes: tuple[int, ...] = ()  # the axes along which each slice is measured on its own
    undersampling: tuple[float, ...] = (1, 1, 1)  # about how many times too coarse each axis is

    def forward(self, x: Tensor) -> Tensor: ...

    def adjoint(self, y: Tensor) -> Tensor:
        """Its dtype is the volume's: real, or complex where the phase is unknown."""
        ...

    def interpolate(self, y: Tensor) -> Tensor:
        """The estimate that a viewer would show: by default the adjoint, made as bright as x."""
        back = self.adjoint(y)
        return back / gain(self, back)

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        """The data step: argmin over v of ‖A v − y‖² + weight·‖v − x‖²."""
        residual = y - self.forward(x)
        return x + damped_least_squares(self.forward, self.adjoint, residual, weight, _ITERATIONS)

    def is_kspace(self, y: Tensor) -> bool:
        """Whether the measurement is k-space, and not an image. By default, if it is complex."""
        return y.is_complex()

    def select(self, axis: int, span: slice) -> "ForwardOperator":
        """The operator for these slices of a free axis. By default, all are measured alike."""
        return self

    def crop(self, box: tuple[slice, ...]) -> "tuple[ForwardOperator, tuple[slice, ...]] | None":
        """The operator from a box of the volume to the measurements over it, and where those lie.

        Only a local operator has one. It lets a very large slice be solved in windows.
        """
        return None


def gain(operator: ForwardOperator, like: Tensor) -> float:
    """‖A 1‖² / ‖1‖²: what the operator keeps of a flat image."""
    flat = operator.forward(torch.ones_like(like))
    return max(float(inner(flat, flat)) / like.numel(), 1e-6)


def complete_operator(operator: Any) -> ForwardOperator:
    return complete(ForwardOperator, operator)


@attrs.frozen(eq=False)
class Measured:
    """A scan explained as y = A x + noise, in the scan's units."""

    operator: ForwardOperator = attrs.field(converter=complete_operator)
    measurement: Tensor
    noise: float  # standard deviation of each real number measured
    scale: float  # the intensity of bright tissue in x
    shape: Shape  # of the result
    affine: np.ndarray | None  # of the result, where the scan has a position
    findings: Mapping[str, Any] = attrs.field(factory=dict)  # kept as JSON in the sidecar
    extras: Mapping[str, np.ndarray] = attrs.field(factory=dict)  # attributes of the result
    phase: Tensor | None = None  # of unit size; what the operator multiplies x by, if anything
    full_shape: Shape | None = None  # of x, where the result is only its central part
    offset: float = 0.0  # taken off the image to make `measurement`, and added back to the result
    summary: str = ""  # the findings in plain words, for the terminal and the report
    support: np.ndarray | None = None  # bool, shaped like the result, which is zero elsewhere


class Acquisition(Part, Protocol):
    """An operator's settings: the class that an operator plugin registers."""

    extras: tuple[str, ...] = ()  # the names that its `Measured.extras` may hold

    def build(self, shape: Shape, generator: Generator) -> ForwardOperator:
        """The operator for a volume of this shape, on the generator's device."""
        ...

    def recognises(self, scan: Scan) -> float:
        """How sure it is that it fits the scan, from 0 (False) to 1 (True).

        Where the recipe names no operator, the surest one is used.
        """
        return 0

    def explain(self, scan: Scan, device: torch.device) -> Measured | None:
        """With None, the scan is taken for an image on its result's grid, as `build` measures."""
        return None


@attrs.frozen(eq=False)
class Context:
    """What is known of a batch of slices before sampling begins.

    Each `_stack` is real, `(slices, 2·NEIGHBOURS + 1, rows, cols)`, with the slice itself in the
    middle. A neighbour that does not exist repeats the nearest one that does.
    """

    contrast: str
    aux_contrast: str
    first_stack: Tensor  # the linear estimate from the measurement alone
    aux_stack: Tensor  # the guide; zero where it does not reach
    seen_stack: Tensor  # the guide, blurred as the scan was; for k-space, the guide itself
    coverage: Tensor  # (slices, rows, cols): 1 where there is a guide, 0 where there is none
    noise: float
    gain: float  # ‖A 1‖² / ‖1‖²

    @property
    def aux(self) -> Tensor:
        return self.aux_stack[:, NEIGHBOURS]

    @property
    def first(self) -> Tensor:
        return self.first_stack[:, NEIGHBOURS]

    def without_aux(self) -> "Context":
        blank = self.aux_stack.new_zeros(()).expand_as(self.aux_stack)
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


class Prior(Part, Protocol):
    conditioned: bool = True  # it may look at the guide

    def bind(self, context: Context) -> Denoiser: ...

    def for_sampler(self, sampler: "Sampler") -> "Prior | None":
        """Other settings, where this sampler needs them. Raises MpflowError if none would do."""
        return None

    def contrasts(self) -> tuple[str, ...] | None:
        """The contrasts that it tells apart, or None if it treats all alike."""
        return None


GuidanceLoss = Callable[[Tensor], Tensor]  # (slices, rows, cols) -> (slices,), differentiable


class AuxGuidance(Part, Protocol):
    def bind(self, context: Context) -> GuidanceLoss:
        """How badly each slice disagrees with the guide, where the guide covers it."""
        ...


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
    slice_axis: int = 0  # the measurement's axis along which the slices lie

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
    carry: Any = None  # anything else that the next step needs


class Sampler(Part, Protocol):
    """It runs under `torch.no_grad()`, and turns gradients on itself if it needs them."""

    steps: int
    uses_prior: bool = True
    uses_guidance: bool = True
    whole_volume: bool = False  # it must be given all slices at once
    # Each step calls the denoiser once: on the last data step, with no noise added, and with the
    # previous estimate.
    unrolled: bool = False

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        """`seed` is unit white noise, shaped like the slices."""
        ...

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State: ...


class Seeder(Part, Protocol):
    def seed(self, sampler: Sampler, posterior: Posterior, generator: Generator) -> State:
        """The state that the sampler goes on from."""
        ...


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


class Metric(Part, Protocol):
    backbone: str | None = None  # the network that its figures depend on; headings name it
    # `evaluate` reports it unasked: always, or when it is given an operator, or labels.
    automatic: Literal["always", "operator", "labels"] | None = None

    def score(self, comparison: Comparison) -> float: ...

    def score_and_map(self, comparison: Comparison) -> tuple[float, Tensor | None]:
        """The score, and a volume that shows where it came from."""
        return self.score(comparison), None


@attrs.frozen
class TrainingJob:
    """Where a trainer reads and writes."""

    folders: tuple[Path, ...]  # BIDS datasets
    output: Path
    device: torch.device = attrs.field(factory=partial(torch.device, "cpu"))
    seed: int = 0
    progress: Progress = silent


class Trainer(Part, Protocol):
    def train(self, job: TrainingJob) -> Mapping[str, float]:
        """Write weights into `job.output`, going on from its checkpoints. Returns figures."""
        ...
