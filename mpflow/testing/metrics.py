"""The contract of a metric."""

import math

import torch

from mpflow.numerics.random import white_noise
from mpflow.protocols import Comparison, Metric
from mpflow.testing import toys
from mpflow.testing.promises import Device, expect, seeded, untouched


def _damaged(noise: float, device: Device) -> Comparison:
    truth = toys.volume("t2", device)
    result = truth + noise * white_noise(truth, seeded(device))
    region = torch.zeros_like(truth, dtype=torch.bool)
    region[4:-4, 4:-4] = True
    labels = ((volume > truth.mean()).long() for volume in (result, truth))
    return Comparison(result, truth, region, float(truth.max()), toys.ColumnPairs(), *labels)


def check_metric(metric: Metric, device: Device = "cpu") -> None:
    """One finite, repeatable number, which moves one way as the result gets worse."""
    scores = []
    for comparison in (_damaged(noise, device) for noise in (0.01, 0.05, 0.25)):
        with untouched(comparison):
            score = metric.score(comparison)
        expect(isinstance(score, float) and math.isfinite(score), "a score must be a finite float")
        expect(math.isclose(metric.score(comparison), score), "one input must give one score")
        scores.append(score)
    good, fair, bad = scores
    expect(good < fair < bad or good > fair > bad, f"scores must follow the damage, not {scores}")
