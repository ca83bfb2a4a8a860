"""How much of the processor's convolution rate the network reaches."""

import timeit

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mpflow.numerics.device import batch_pixels, network_dtype
from mpflow.protocols import Context
from mpflow_flow.prior import Flow

CPU = torch.device("cpu")


def _gigaflops(job):
    with FlopCounterMode(display=False) as counter:
        job()
    return counter.get_total_flops() / min(timeit.repeat(job, number=2, repeat=4)) * 2 / 1e9


def _layer(channels, side):
    like = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
    layer, x = (
        torch.nn.Conv2d(channels, channels, 3, padding=1),
        torch.randn(4, channels, side, side),
    )
    layer, x = layer.to(**like), x.to(**like)
    return lambda: layer(x)


@pytest.mark.skipif(network_dtype(CPU) != torch.bfloat16, reason="needs native bf16")
@torch.no_grad()
def test_share_of_the_best_rate(benchmark, figure):
    best = max(_gigaflops(_layer(c, side)) for c in (64, 128, 256) for side in (32, 64))
    stack = torch.rand(batch_pixels(CPU) // 240**2, 5, 240, 240)
    context = Context("t2", "t1", stack, stack, stack, torch.ones_like(stack[:, 0]), 0.01, 1.0)
    denoise = Flow().bind(context)
    first = denoise(context.first, 0.2)
    benchmark.pedantic(step := lambda: denoise(context.first, 0.15, first), rounds=5)
    share = _gigaflops(step) / best
    figure("best bf16 rate of a 3×3 layer, GFLOP/s", best)
    figure("the network's share of it", share, "at least 0.6")
    assert share >= 0.6
