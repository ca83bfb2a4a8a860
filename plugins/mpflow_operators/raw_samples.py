"""Raw k-space made ready: checked, without spikes, and without needless oversampling."""

import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.numerics.fourier import fft, ifft
from mpflow.scans.types import KSpace
from mpflow_operators.single_coil import slices_first

_SPIKE = 12  # times the mean size of its neighbours; noise never comes near
_REACH = 3  # samples on each side that count as neighbours
_MOST_SPIKES = 16  # in a slice


def middle(size: int, kept: int) -> slice:
    """The central part of an axis. Index size // 2 stays the centre."""
    return slice(size // 2 - kept // 2, size // 2 - kept // 2 + kept)


def _spikes(size: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Rows and columns of the samples that tower over their neighbours, away from the centre."""
    (height, width), device = size.shape, size.device
    down, across = (torch.arange(n, device=device) - n // 2 for n in size.shape)
    # A head's spectrum falls with the radius, so this ranks what stands out from it. Along the
    # axes, a straight edge or a full field of view gives true peaks.
    rank = size * (down[:, None].abs() + across.abs()) * (down[:, None] * across != 0)
    places = rank.flatten().topk(min(_MOST_SPIKES, rank.numel())).indices
    rows, cols = places // width, places % width
    near = torch.arange(-_REACH, _REACH + 1, device=device)
    around = (rows[:, None, None] + near[:, None]) % height, (cols[:, None, None] + near) % width
    own, count = size[rows, cols], mask[around].sum((1, 2)) - 1
    found = (own * count > _SPIKE * (size[around].sum((1, 2)) - own)) & (count >= _REACH)
    found &= down[rows].abs() + across[cols].abs() > 4 * _REACH
    return rows[found], cols[found]


def _check_centred(energy: Tensor, mask: Tensor, source: str) -> None:
    if not energy.any():
        raise MpflowError(f"{source}: it holds no signal")
    for axis, name in enumerate(("rows", "columns")):
        profile = energy.sum(1 - axis)
        if (
            len(profile) >= 8
            and profile[middle(len(profile), len(profile) * 3 // 4)].sum() < 0.25 * profile.sum()
        ):
            raise MpflowError(
                f"{source}: its signal lies at the ends of its {name}; k-space must be centred, "
                "as by fftshift"
            )
    if not mask[:, mask.shape[1] // 2, mask.shape[2] // 2].any():
        raise MpflowError(f"{source}: the centre of k-space is not sampled, so contrast is unknown")


def _without_oversampling(k: Tensor, axis: int, kept: int) -> Tensor:
    return fft(ifft(k, (axis,)).narrow(axis, middle(k.shape[axis], kept).start, kept), (axis,))


def prepare(scan: KSpace, device: torch.device) -> tuple[Tensor, Tensor, int]:
    """K-space (slices, coils, rows, cols), its mask (1 or slices, rows, cols), the spike count.

    An axis that is cropped in the end and sampled in full is cropped now, which is exact. A spike
    becomes zero, the expected value of a sample away from the centre.
    """
    raw = slices_first(torch.from_numpy(scan.data))
    full_mask = mask = slices_first(torch.from_numpy(scan.mask)).to(device)
    crops = {
        axis: kept
        for axis, kept in zip((-2, -1), scan.crop or (), strict=False)
        if kept < mask.shape[axis] and (mask == mask.narrow(axis, 0, 1)).all()
    }
    for axis, kept in crops.items():
        mask = mask.narrow(axis, 0, kept)
    k = torch.empty(*raw.shape[:2], *mask.shape[1:], dtype=torch.complex64, device=device)
    energy, spikes = torch.zeros(raw.shape[2:], dtype=torch.float64, device=device), 0
    for index, sampled in enumerate(full_mask.expand(len(raw), -1, -1)):
        samples, size = (
            raw[index].to(device) * sampled,
            torch.zeros_like(sampled, dtype=torch.float32),
        )
        size[sampled] = samples[:, sampled].abs().sum(0)
        rows, cols = _spikes(size, sampled)
        samples[:, rows, cols], size[rows, cols], spikes = 0, 0, spikes + len(rows)
        energy += size.double().square()
        for axis, kept in crops.items():
            samples = _without_oversampling(samples, axis, kept)
        k[index] = samples
    _check_centred(energy, full_mask, scan.source)
    return k, mask, spikes
