"""`mpflow train profiles`."""

import attrs
import numpy as np
import torch
from attrs.validators import ge
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy

from mpflow.protocols import TrainingJob
from mpflow.toolkit import seeded_layers, white_noise
from mpflow.training.loop import Schedule, fit, is_leader
from mpflow_operators.image.profiles.cues import EDGES
from mpflow_operators.image.profiles.network import WEIGHTS, ProfileNetwork

_BATCH, _EDGES_SHOWN = 96, 64  # a step's examples, and the edges of each; chosen by trial


@attrs.frozen
class ProfileTrainer:
    """Trains the small network that tells slice profiles apart."""

    blocks: int = attrs.field(default=2300, validator=ge(1))
    """Random blocks of the scans, each of which is measured under every profile."""
    phantom_blocks: int = attrs.field(default=450, validator=ge(0))
    """Further blocks, from phantoms: they have a scalp, and sharper edges than most scans."""
    folder_weights: tuple[float, ...] = ()
    """How often a scan of each dataset is drawn, relative to 1."""
    isotropic_weight: float = 3.0
    """How much more often a scan that is sharp in every plane is drawn."""
    exclude: tuple[str, ...] = ()
    """Subjects to leave out, as in "sub-01"."""
    jitter: float = attrs.field(default=0.4, validator=ge(0))
    """Noise added to each cue, over its spread, so that the network cannot learn heads by heart."""
    schedule: Schedule = attrs.field(factory=lambda: Schedule(steps=1800, rate=5e-3, decay=0.5))

    def draw(self, job: TrainingJob) -> list[Tensor]:
        """The examples' edge cues, whole-scan cues and labels."""
        from mpflow.data.heads import load_scans
        from mpflow_operators.image.profiles.examples import examples, phantom_scans

        scans = load_scans(job.folders, ("t1", "t2", "flair"), self.exclude, job.progress)
        weights = np.array([self.isotropic_weight if len(s.normals) > 1 else 1 for s in scans])
        weights = weights * [dict(enumerate(self.folder_weights)).get(s.folder, 1) for s in scans]
        rng, drawn = np.random.default_rng(job.seed), []
        for done in range(1, self.blocks + 1):
            drawn += list(examples(scans[rng.choice(len(scans), p=weights / weights.sum())], rng))
            job.progress("measuring blocks", done, self.blocks)
        if self.phantom_blocks:  # seeds that the demo does not use
            phantoms = [*phantom_scans(1.1, 100), *phantom_scans(1.5, 101)]
            for block in range(self.phantom_blocks):
                drawn += list(examples(phantoms[block % len(phantoms)], rng))
        return [torch.from_numpy(np.array(column)) for column in zip(*drawn, strict=True)]

    def learn(self, drawn: list[Tensor], job: TrainingJob) -> dict[str, float]:
        edges, whole, labels = (tensor.to(job.device) for tensor in drawn)
        jitter = self.jitter * whole.std(0)
        with seeded_layers(job.seed):
            network = ProfileNetwork()

        def loss(generator: Generator) -> Tensor:
            rows = torch.randint(len(labels), (_BATCH,), generator=generator, device=job.device)
            shown = torch.randperm(EDGES, generator=generator, device=job.device)[:_EDGES_SHOWN]
            cues = whole[rows] + jitter * white_noise(whole[rows], generator)
            return cross_entropy(network(edges[rows[:, None], shown], cues), labels[rows])

        job.output.mkdir(parents=True, exist_ok=True)
        figures = {"loss": fit(network, loss, self.schedule, job, WEIGHTS.kind)}
        if is_leader():
            WEIGHTS.save(job.output, network, {})
        return figures

    def train(self, job: TrainingJob) -> dict[str, float]:
        return self.learn(self.draw(job), job)
