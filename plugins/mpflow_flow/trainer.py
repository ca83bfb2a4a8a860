"""`mpflow train prior`."""

from functools import partial

import attrs
import torch
from attrs.validators import deep_iterable, deep_mapping, gt, instance_of

from mpflow.data.crops import CropSource, Variation
from mpflow.data.heads import load_scans
from mpflow.protocols import TrainingJob
from mpflow.toolkit import ANY, MpflowError, by_contrast, check_outputs, seeded_layers
from mpflow.training.loop import fit, is_leader, wait_for_all
from mpflow_flow.flow_stage import FlowStage
from mpflow_flow.network import WEIGHTS, Architecture, Network, Stage
from mpflow_flow.unrolled_stage import UnrolledStage

_POSITIVE = deep_mapping(instance_of(str), gt(0))


def _with_contrasts(network: Network, contrasts: tuple[str, ...]) -> Network:
    """The same network, knowing these contrasts too. Each new one starts out as "any"."""
    known = network.architecture.contrasts
    new = tuple(name for name in contrasts if name not in known)
    state = network.state_dict()
    for table, offset in (("target_label.weight", 0), ("aux_label.weight", 1)):
        row = state[table][known.index(ANY) + offset]
        state[table] = torch.cat([state[table], row.expand(len(new), -1)])
    wider = Network(attrs.evolve(network.architecture, contrasts=known + new))
    wider.load_state_dict(state)
    return wider


@attrs.frozen
class PriorTrainer:
    """Trains the flow prior, then a copy through the sampler. A stage of 0 steps is skipped."""

    start: str | None = None
    """Weights to fine-tune: "shipped", a folder or a Hugging Face repository id."""
    widths: tuple[int, int, int] = Architecture().widths
    """The channels of a new network."""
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
        if self.start is not None:
            return _with_contrasts(WEIGHTS[stage].load(WEIGHTS[stage].find(self.start)), contrasts)
        if stage == "unrolled" and (flow_weights := WEIGHTS["flow"].within(job.output)).exists():
            return WEIGHTS["flow"].load(flow_weights)
        with seeded_layers(job.seed):
            return Network(Architecture(self.widths, (ANY, *contrasts)))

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
