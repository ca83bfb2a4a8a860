"""Cross-modal retrieval: is a target's nearest aux embedding its own?"""

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from mpflow.data.crops import CropSource
from mpflow_pamri.encoders import Encoders

_ROUNDS = 4


def hits(target: Tensor, aux: Tensor) -> Tensor:
    """For embeddings `(groups, pairs, features)`: which targets find their aux. A tie is a miss."""
    similarity = normalize(target, dim=-1) @ normalize(aux, dim=-1).mT
    return (similarity >= similarity.diagonal(0, -2, -1)[..., None]).sum(-1) == 1


@torch.no_grad()
def retrieval(
    encoders: Encoders, source: CropSource, contrast: str, device: torch.device
) -> dict[str, float]:
    """The share of hits, beside what guessing would give. Every run meets the same crops."""
    generator = Generator(device).manual_seed(0)
    found = torch.cat(
        [hits(*encoders.candidates(source, contrast, generator)) for _ in range(_ROUNDS)]
    )
    return {f"{contrast} retrieval": float(found.float().mean()), "chance": 1 / found.shape[1]}
