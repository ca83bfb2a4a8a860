"""Gradient descent with checkpoints, on one process or on many under torchrun."""

import time
from collections.abc import Callable
from pathlib import Path

import attrs
from attrs.validators import ge, gt
from torch import Generator, Tensor, nn

from mpflow.errors import MpflowError
from mpflow.numerics.random import seed_of
from mpflow.protocols import TrainingJob
from mpflow.training.optimiser import Optimiser
from mpflow.training.processes import average_gradients, is_leader, rank, start_alike, wait_for_all
from mpflow.weights import load_tensors, save_tensors

__all__ = ["Schedule", "fit", "is_leader", "wait_for_all"]

_CHECKPOINT_SECONDS = 60  # the most training that an interruption loses


@attrs.frozen
class Schedule:
    """The learning rate warms up, holds, and falls in a line to zero."""

    steps: int = attrs.field(default=1000, validator=ge(0))
    rate: float = attrs.field(default=2e-3, validator=gt(0))
    cooldown: float = attrs.field(default=0.6, validator=gt(0))
    """The share of the steps over which the rate falls."""
    decay: float = attrs.field(default=0.05, validator=ge(0))
    """Weight decay."""
    batches: int = attrs.field(default=1, validator=ge(1))
    """Batches that each process adds up for one step."""

    def rate_at(self, step: int) -> float:
        warm = (step + 1) / min(100, self.steps / 10 + 1)
        return self.rate * min(warm, 1, (1 - step / self.steps) / self.cooldown)


def _resume(checkpoint: Path, model: nn.Module, optimiser: Optimiser) -> tuple[int, float]:
    if not checkpoint.exists():
        return 0, 0.0
    tensors, saved = load_tensors(checkpoint, "checkpoint")
    try:
        model.load_state_dict({key: value for key, value in tensors.items() if "/" not in key})
    except RuntimeError as error:
        raise MpflowError(
            f"{checkpoint}: it is of another network; choose another folder"
        ) from error
    optimiser.restore({key: value for key, value in tensors.items() if "/" in key})
    return saved["step"], saved["loss"]


def fit(
    model: nn.Module,
    loss: Callable[[Generator], Tensor],
    schedule: Schedule,
    job: TrainingJob,
    name: str,
) -> float:
    """Train `model` in place, going on from the checkpoint `name`. Returns the recent mean loss.

    `loss` draws one batch with the generator that it is given.
    """
    optimiser = Optimiser(model.to(job.device).train(), schedule.decay)
    checkpoint = job.output / f"{name}.checkpoint.safetensors"
    first, recent = _resume(checkpoint, model, optimiser)
    start_alike(model, first, job.device)
    offset, saved = schedule.batches * rank(), time.monotonic()
    for step in range(first, schedule.steps):
        model.zero_grad()
        mean = 0.0
        for batch in range(offset, offset + schedule.batches):
            # Each batch has its own seed, so neither a resume nor more processes changes it.
            generator = Generator(job.device).manual_seed(seed_of(job.seed, step, batch))
            value = loss(generator) / schedule.batches
            value.backward()
            mean += value.item()
        mean = average_gradients(model, mean)
        if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            raise MpflowError(f"training diverged at step {step}; try a lower rate")
        optimiser.step(schedule.rate_at(step))
        recent += (mean - recent) / min(step + 1, 200)
        job.progress(f"{name} (loss {recent:.4g})", step + 1, schedule.steps)
        due = time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == schedule.steps
        if due and is_leader():
            state = model.state_dict() | optimiser.tensors()
            save_tensors(checkpoint, "checkpoint", state, {"step": step + 1, "loss": recent})
            saved = time.monotonic()
    model.eval()
    return recent
