"""The processes that torchrun starts, and what they tell each other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed, nn

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device


@contextmanager
def process_group(device: str | torch.device | None) -> Iterator[torch.device]:
    """Joins the other processes, if torchrun started this one. Yields this one's device."""
    chosen = choose_device(device)
    if distributed.is_initialized() or not distributed.is_torchelastic_launched():
        yield chosen
        return
    if chosen.type == "cuda":
        chosen = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(chosen)
    distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        yield chosen
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_leader() -> bool:
    """Whether this is the process that writes files."""
    return rank() == 0


def wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.barrier()


def start_alike(model: nn.Module, step: int, device: torch.device) -> None:
    """Give every process the leader's weights, once it is sure that all are at one step."""
    if not distributed.is_initialized():
        return
    extremes = torch.tensor([step, -step], device=device)
    distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
    if extremes.sum():
        raise MpflowError("the processes see different checkpoints; they must share the output")
    for tensor in model.state_dict().values():
        packed = tensor.contiguous()
        distributed.broadcast(packed, 0)
        tensor.copy_(packed)


def average_gradients(model: nn.Module, loss: float) -> float:
    """Give each process the mean gradient, in one message. Returns the mean loss.

    A batch may leave a parameter unused, and so may all.
    """
    if not distributed.is_initialized():
        return loss
    parameters = list(model.parameters())
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    notes = gradients[0].new_tensor([*(p.grad is not None for p in parameters), loss])
    flat = torch.cat([*(gradient.flatten() for gradient in gradients), notes])
    distributed.all_reduce(flat)
    flat /= distributed.get_world_size()
    *parts, used, mean = flat.split([*(p.numel() for p in parameters), len(parameters), 1])
    for parameter, part, use in zip(parameters, parts, used.tolist(), strict=True):
        parameter.grad = torch.empty_like(parameter).copy_(part.view_as(parameter)) if use else None
    return float(mean)
