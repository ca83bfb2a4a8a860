"""What test_torchrun.py has torchrun start: a gradient, then a training run that is cut short."""

import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

import mpflow
from mpflow.protocols import TrainingJob
from mpflow.training import loop
from mpflow.training.processes import process_group, rank, wait_for_all


def gradients(output, batches, seed):
    """Of one step. Its loss is small enough that the gradient is not clipped."""
    torch.manual_seed(seed)
    model = torch.nn.ModuleList(torch.nn.Conv2d(2, 3, 3) for _ in range(4))

    def loss(generator):  # each batch uses one layer, and none uses the last
        layer = model[generator.initial_seed() % 3]
        return 0.1 * layer(torch.randn(4, 2, 6, 6, generator=generator)).square().mean()

    schedule = loop.Schedule(steps=1, batches=batches)
    mean = loop.fit(model, loss, schedule, TrainingJob((), output), "toy")
    found = {n: p.grad.contiguous() for n, p in model.named_parameters() if p.grad is not None}
    return found | {"loss": torch.tensor(mean)}


if __name__ == "__main__":
    dataset, output, *settings = sys.argv[1:]
    with process_group("cpu"):
        found = gradients(Path(output, "toy"), batches=2, seed=rank())
        wait_for_all()
        save_file(found, Path(output, f"gradients-{rank()}"))
        wait_for_all()

        def die_in_the_last_stage(what, done, total):
            if what.startswith("unrolled") and done == 3:
                os._exit(9)

        loop._CHECKPOINT_SECONDS = 0
        run = Path(output, "run")
        mpflow.train("prior", dataset, run, settings=settings, progress=die_in_the_last_stage)
