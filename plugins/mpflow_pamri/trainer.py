"""`mpflow train pamri`."""

import attrs
import torch
from attrs.validators import and_, deep_mapping, ge, gt, instance_of, le, min_len
from torch import Generator, Tensor

from mpflow.data.heads import load_scans
from mpflow.protocols import TrainingJob
from mpflow.toolkit import MpflowError, by_contrast, check_outputs, contrast_name, seeded_layers
from mpflow.training.loop import Schedule, fit, is_leader
from mpflow_pamri.dense import DenseEncoders
from mpflow_pamri.encoders import Batch, Design, Encoders
from mpflow_pamri.objective import Objective
from mpflow_pamri.patch import PatchEncoders
from mpflow_pamri.retrieval import retrieval
from mpflow_pamri.subjects import split_sources


@attrs.frozen
class PamriTrainer:
    """Trains PAMRI's encoders on paired scans, and reports retrieval on subjects held out."""

    dense: bool = False
    """Train "dense-pamri" in place of "pamri". The recipe `train-pamri-dense` suits it."""
    start: str | None = None
    """Weights to fine-tune: "shipped", a folder or a Hugging Face repository id."""
    width: int = attrs.field(default=64, validator=and_(ge(1), le(256)))
    """The first channels of a new ResNet18, 64 as published; if dense, the aux encoder's."""
    contrasts: dict[str, float] = attrs.field(
        factory=lambda: {"t2": 1.0},
        converter=by_contrast,
        validator=[min_len(1), deep_mapping(instance_of(str), gt(0))],
    )
    """The targets to train on, where the data has them, and how often each is drawn."""
    aux_contrast: str = attrs.field(default="t1", converter=contrast_name)
    """The contrast that guides."""
    held_out: float = attrs.field(default=0.1, validator=[gt(0.0), le(0.5)])
    """The share of subjects kept back to measure retrieval; at least one is."""
    registered: bool = True
    """Trust contrasts that share a grid to be aligned. Others are always registered."""
    crops: int = attrs.field(default=16, validator=and_(ge(1), le(256)))
    """Crops in a batch. Each gives four patches or, if dense, 1,600 pixels."""
    noise: float = attrs.field(default=0.1, validator=ge(0))
    """The most noise that is added to a target, as a share of bright tissue."""
    objective: Objective = attrs.field(factory=Objective)
    schedule: Schedule = attrs.field(factory=Schedule)

    def train(self, job: TrainingJob) -> dict[str, float]:
        if self.aux_contrast in self.contrasts and len(self.contrasts) == 1:
            raise MpflowError(f"trainer.aux_contrast is '{self.aux_contrast}', as is the target")
        network: type[Encoders] = DenseEncoders if self.dense else PatchEncoders
        job.output.mkdir(parents=True, exist_ok=True)
        weights, start = network.weights(), None
        if self.start is not None:  # Reading the scans takes minutes, so fail before it.
            check_outputs([weights.within(job.output)], [weights.find(self.start)])
            start = weights.load(weights.find(self.start))
        wanted = [*self.contrasts, self.aux_contrast]
        scans = load_scans(job.folders, wanted, (), job.progress, self.registered)
        seen, unseen = split_sources(
            scans, list(self.contrasts), self.aux_contrast, self.held_out, job
        )

        # Weights claim only what this run trained, as it moves the layers that contrasts share.
        width = self.width if start is None else start.design.width
        with seeded_layers(job.seed):
            encoders = network(Design(width, tuple(seen), self.aux_contrast))
        if start is not None:
            encoders.inherit(start)

        odds = torch.tensor([self.contrasts[name] for name in seen], device=job.device)

        def loss(generator: Generator) -> Tensor:
            name = list(seen)[int(odds.multinomial(1, generator=generator))]
            batch = Batch(seen[name], name, self.crops, self.noise, self.objective)
            return encoders.loss(batch, generator)

        figures = {"loss": fit(encoders, loss, self.schedule, job, network.kind)}
        if is_leader():
            weights.save(job.output, encoders, attrs.asdict(encoders.design))
        for name in (name for name in unseen if name in seen):
            figures |= retrieval(encoders, unseen[name], name, job.device)
        return figures
