"""`mpflow train prior`."""

from functools import partial

import attrs
from attrs.validators import (
    and_,
    deep_iterable,
    deep_mapping,
    ge,
    gt,
    instance_of,
    le,
    max_len,
    min_len,
)

from mpflow.data.bids import label_of
from mpflow.data.crops import CropSource, Variation
from mpflow.data.heads import load_scans
from mpflow.protocols import TrainingJob
from mpflow.toolkit import ANY, MpflowError, by_contrast, check_outputs, seeded_layers
from mpflow.training.loop import fit, is_leader, wait_for_all
from mpflow_flow.flow_stage import FlowStage
from mpflow_flow.growth import grown
from mpflow_flow.network import WEIGHTS, Architecture, Network, Stage
from mpflow_flow.unrolled_stage import UnrolledStage

_POSITIVE = deep_mapping(instance_of(str), gt(0))


@attrs.frozen
class PriorTrainer:
    """Trains the flow prior, then a copy through the sampler. A stage of 0 steps is skipped."""

    start: str | None = None
    """Weights to fine-tune: "shipped", a folder or a Hugging Face repository id."""
    widths: tuple[int, ...] = attrs.field(
        default=Architecture().widths, validator=deep_iterable(gt(0), and_(min_len(2), max_len(6)))
    )
    """The channels at each level of a new network. Weights from `start` gain any further levels."""
    depths: tuple[int, ...] = attrs.field(default=(), validator=deep_iterable(and_(ge(0), le(16))))
    """Further residual blocks at each level. Weights from `start` gain those that they lack."""
    guide_cues: bool = False
    """Show the network how the scan follows the guide, and let it shift the guide's detail."""
    predicts_error: bool = False
    """Train an output for each pixel's expected error too."""
    contrasts: dict[str, float] = attrs.field(
        factory=lambda: {"t1": 1.0, "t2": 1.0, "flair": 1.0},
        converter=by_contrast,
        validator=_POSITIVE,
    )
    """The contrasts to train on, where the data has them, and how often each is the target."""
    aux_weights: dict[str, float] = attrs.field(
        factory=dict, converter=by_contrast, validator=_POSITIVE
    )
    """How often each contrast is the aux, relative to 1."""
    folder_weights: tuple[float, ...] = attrs.field(default=(), validator=deep_iterable(gt(0)))
    """How often a scan of each dataset is drawn, relative to 1."""
    exclude: tuple[str, ...] = ()
    """Subjects to leave out, as in "sub-01"."""
    registered: bool = True
    """Trust contrasts that share a grid to be aligned. Others are always registered."""
    variation: Variation = attrs.field(factory=Variation)
    flow: FlowStage = attrs.field(factory=FlowStage)
    unrolled: UnrolledStage = attrs.field(factory=UnrolledStage)

    def _initial(self, stage: Stage, job: TrainingJob, contrasts: tuple[str, ...]) -> Network:
        labels = ANY, *dict.fromkeys(map(label_of, contrasts))
        shape = self.widths, labels, self.depths, self.guide_cues, self.predicts_error
        flow_weights = WEIGHTS["flow"].within(job.output)
        with seeded_layers(job.seed):
            if self.start is not None:
                start = WEIGHTS[stage].load(WEIGHTS[stage].find(self.start))
                return grown(start, Architecture(*shape))
            if stage == "unrolled" and flow_weights.exists():
                return WEIGHTS["flow"].load(flow_weights)
            return Network(Architecture(*shape))

    def train(self, job: TrainingJob) -> dict[str, float]:
        if self.unrolled.schedule.steps and not self.unrolled.tasks:
            raise MpflowError("trainer.unrolled.tasks is empty; extend the recipe 'train-prior'")
        both: list[tuple[Stage, FlowStage | UnrolledStage, Variation]] = [
            ("flow", self.flow, attrs.evolve(self.variation, no_aux=self.flow.no_aux)),
            ("unrolled", self.unrolled, self.variation),
        ]
        stages = [entry for entry in both if entry[1].schedule.steps]
        job.output.mkdir(parents=True, exist_ok=True)
        if self.start is not None:  # reading the scans takes minutes, so fail before it
            for name, *_ in stages:
                start = WEIGHTS[name].find(self.start)
                WEIGHTS[name].load(start)
                check_outputs([WEIGHTS[name].within(job.output)], [start])

        scans = load_scans(
            job.folders, list(self.contrasts), self.exclude, job.progress, self.registered
        )
        # Weights must not claim a contrast that they never saw.
        seen = {name for scan in scans for name in (scan.contrast, *scan.others)}
        contrasts = tuple(name for name in self.contrasts if name in seen)
        figures: dict[str, float] = {
            f"{name} scans": sum(scan.contrast == name for scan in scans) for name in contrasts
        }
        for name, stage, variation in stages:
            source = CropSource(
                scans, variation, self.contrasts, self.aux_weights, self.folder_weights
            )
            network = self._initial(name, job, contrasts)
            loss = partial(stage.loss, network, source)
            figures[f"{name} loss"] = fit(network, loss, stage.schedule, job, name)
            if is_leader():
                WEIGHTS[name].save(job.output, network, attrs.asdict(network.architecture))
            wait_for_all()  # the next stage starts from this file
        return figures
