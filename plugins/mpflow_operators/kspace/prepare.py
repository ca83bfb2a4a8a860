"""Raw k-space made ready: without spikes, and without needless oversampling."""

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.toolkit import KSpace, MpflowError, fft, ifft, middle
from mpflow_operators.kspace.single_coil import slices_first

# These were chosen by trial.
_SPIKE, _REACH = 12, 3  # a spike is this many times the mean of the samples within this reach
_MOST_SPIKES, _CENTRE = 16, 12  # the most in a slice; none is sought this near the centre


@attrs.frozen(eq=False)
class Samples:
    k: Tensor  # (slices, coils, rows, cols)
    mask: Tensor  # (1 or slices, rows, cols)
    echo: tuple[int, int]  # how far from the centre k-space peaks
    spikes: int

    @property
    def masks(self) -> Tensor:
        """The mask, repeated for each slice."""
        return self.mask.expand(len(self.k), -1, -1)

    def density(self, reach: int) -> float:
        """The sampled share of the block around the echo, in the slice where it is least."""
        peak = (n // 2 + shift for n, shift in zip(self.mask.shape[1:], self.echo, strict=True))
        rows, cols = (slice(max(place - reach, 0), place + reach + 1) for place in peak)
        return float(self.mask[self.mask.any((1, 2))][:, rows, cols].float().mean((1, 2)).min())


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
    found &= down[rows].abs() + across[cols].abs() > _CENTRE
    return rows[found], cols[found]


def oversampled_axes(scan: KSpace) -> dict[int, int]:
    """The final length of each of the last two axes that is sampled in full, and so can be
    cropped at once with no loss."""
    return {
        axis - 2: kept
        for axis, kept in enumerate(scan.crop or ())
        if kept < scan.mask.shape[axis] and (scan.mask == scan.mask.take([0], axis)).all()
    }


def prepare(
    data: np.ndarray, mask: np.ndarray, crops: dict[int, int], source: str, device: torch.device
) -> Samples:
    """A copy of a `KSpace`'s arrays, cropped in the image domain. A spike becomes zero, which is
    what to expect of a sample away from the centre."""
    raw, masks = slices_first(torch.from_numpy(data)), slices_first(torch.tensor(mask).to(device))
    shape = [crops.get(axis, raw.shape[axis]) for axis in (-2, -1)]
    k = torch.empty(*raw.shape[:2], *shape, dtype=torch.complex64, device=device)
    energy, spikes = torch.zeros(raw.shape[2:], dtype=torch.float64, device=device), 0
    for index, sampled in enumerate(masks.expand(len(raw), -1, -1)):
        samples = raw[index].to(device) * sampled
        size = torch.zeros(sampled.shape, device=device)
        size[sampled] = samples[:, sampled].abs().sum(0)
        rows, cols = _spikes(size, sampled)
        samples[:, rows, cols], size[rows, cols], spikes = 0, 0, spikes + len(rows)
        energy.addcmul_(size, size.double())
        for axis, kept in crops.items():
            start = middle(samples.shape[axis], kept).start
            samples = fft(ifft(samples, (axis,)).narrow(axis, start, kept), (axis,))
        k[index] = samples
    if not energy.any():
        raise MpflowError(f"{source}: it holds no signal")
    peak = np.unravel_index(int(energy.argmax()), energy.shape) - np.array(energy.shape) // 2
    row, col = map(round, peak * shape / energy.shape)
    for axis in crops:
        masks = masks.narrow(axis, 0, shape[axis])  # they are the same all along a cropped axis
    # The coils' phase can move the peak by one sample, which is no shift of the echo.
    return Samples(k, masks, (row, col) if max(abs(row), abs(col)) > 1 else (0, 0), spikes)
