"""Coil maps as sums of slow cosines, with a Gaussian prior that favours the slowest."""

import torch
from einops import rearrange
from torch import Tensor

TERMS = 16  # cosines along each axis; this and the rest were chosen by trial
_SPAN = 1.25  # fields of view that the cosines span, so that maps need not be flat at the edge
_KNEE = 1.5  # cycles in the field of view, above which the prior's spectrum falls
_SLOPES = (2.5, 4.0, 5.5, 7.0)  # of that fall; small coils near the head need the gentle ones


def cosines(size: int, device: torch.device) -> Tensor:
    """(size, TERMS), with index size // 2 at the centre of the field of view."""
    position = (torch.arange(size, device=device) - size // 2) / size
    return torch.cos(
        torch.pi * (position[:, None] / _SPAN + 0.5) * torch.arange(TERMS, device=device)
    )


def expand(terms: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
    """Maps from their (..., TERMS, TERMS) coefficients and each axis's cosines."""
    return rows.to(terms.dtype) @ terms @ cols.T.to(terms.dtype)


def regress(
    coils: Tensor, image: Tensor, rows: Tensor, cols: Tensor, slope: float | None = None
) -> tuple[Tensor, float]:
    """The coefficients that best give coils = maps · image + unit noise, and the prior's slope.

    Without a slope, it takes the one of the greatest evidence (MacKay 1992).
    """
    row_pairs, col_pairs = ((b[:, :, None] * b[:, None]).flatten(1).double() for b in (rows, cols))
    gram = row_pairs.T @ (image * image.conj()).real.double() @ col_pairs
    gram = rearrange(gram, "s (a b) (c d) -> s (a c) (b d)", a=TERMS, c=TERMS)
    products = torch.view_as_real(expand(coils * image.conj()[:, None], rows.T, cols.T))
    target = rearrange(products, "s coil a c part -> s (a c) (coil part)").double()
    cycles = torch.arange(TERMS, dtype=gram.dtype, device=gram.device) / (2 * _SPAN * _KNEE)
    roughness = (1 + cycles[:, None] ** 2 + cycles**2).flatten()

    def solve(slope: float) -> tuple[float, float, Tensor]:
        precision = coils.shape[1] * roughness**slope
        factor = torch.linalg.cholesky(gram + precision.diag())
        terms = torch.cholesky_solve(target, factor)
        volume = (2 * factor.diagonal(0, 1, 2).log() - precision.log()).sum()
        return float((terms * target).sum() - target.shape[2] * volume), slope, terms

    _, slope, terms = max(map(solve, _SLOPES if slope is None else [slope]), key=lambda s: s[0])
    terms = rearrange(terms, "s (a c) (coil part) -> s coil a c part", a=TERMS, part=2)
    return torch.view_as_complex(terms.float().contiguous()), slope
