"""Whether the standard deviation map of `--samples` is honest, on real slices."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.simulated import lesion_slabs, reconstructed

SAMPLES = 12
# Were the truth one more Gaussian draw, it would lie this often within two estimated deviations.
IDEAL = 1 - 2 * stats.t.sf(2 / (1 + 1 / SAMPLES) ** 0.5, SAMPLES - 1)


@pytest.mark.parametrize("task", ["sr4", "sr8", "kspace4"])
def test_the_map_covers_and_ranks_the_errors(data, figure, task):
    scores = []
    for slab in lesion_slabs(data / "validation")[::2]:
        subject = slab.through_lesion(1)
        result, region = reconstructed(subject, task, "draw", samples=SAMPLES), subject.region
        error, std = np.abs(result.data - subject.truth.data)[region], result.std[region]
        scores.append((np.mean(error <= 2 * std), stats.spearmanr(std, error).statistic))
    covered, rank = np.mean(scores, 0)
    figure(f"draws, {task}: share of truth within 2 std", covered, f"{IDEAL:.3f} ± 0.05")
    figure(f"draws, {task}: rank correlation of std with error", rank, ">= 0.2")
    assert covered == pytest.approx(IDEAL, abs=0.05)
    assert rank >= 0.2
