"""A network of ten thousand weights that reads a profile from its cues."""

from pathlib import Path

import torch
from torch import Tensor, nn

from mpflow.toolkit import WeightsFile
from mpflow_operators.image.profiles.cues import EDGE_CUES, SPECTRAL_CUES
from mpflow_operators.image.profiles.matrices import PROFILES


class ProfileNetwork(nn.Module):
    """Each edge is read alone and the readings are averaged (Zaheer et al. 2017)."""

    def __init__(self) -> None:
        super().__init__()
        self.edge_norm = nn.BatchNorm1d(EDGE_CUES, affine=False)
        self.whole_norm = nn.BatchNorm1d(SPECTRAL_CUES, affine=False)
        self.edge = nn.Sequential(nn.Linear(EDGE_CUES, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU())
        inputs = 16 + SPECTRAL_CUES
        self.head = nn.Sequential(nn.Linear(inputs, 64), nn.SiLU(), nn.Linear(64, len(PROFILES)))

    def forward(self, edges: Tensor, whole: Tensor) -> Tensor:
        """Logits of `PROFILES`, from (scans, edges, cues) and (scans, cues)."""
        readings = self.edge(self.edge_norm(edges.flatten(0, 1))).unflatten(0, edges.shape[:2])
        return self.head(torch.cat([4 * readings.mean(1), self.whole_norm(whole).clamp(-5, 5)], 1))


WEIGHTS = WeightsFile("profiles", Path(__file__).parent, lambda settings: ProfileNetwork())
