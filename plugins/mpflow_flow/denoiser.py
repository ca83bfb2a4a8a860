"""The network as a denoiser: what it is shown, and how its output becomes a clean estimate."""

import math

import attrs
import torch
from torch import Tensor
from torch.nn.functional import pad

from mpflow.protocols import NEIGHBOURS, Context, Estimate
from mpflow.toolkit import ANY, network_dtype, network_precision
from mpflow_flow.cues import fine_detail, guide_cues, slopes
from mpflow_flow.network import Network

_OTHERS = [index for index in range(2 * NEIGHBOURS + 1) if index != NEIGHBOURS]
_USUAL_LOG_ERROR, _LOG_ERROR_GAIN = -3.7, 8  # an untrained output predicts 2.5% of bright tissue
_CHANGE_GAIN = 6  # This and the other input scales are those that the weights were trained with.


def contrast_labels(network: Network, pairs: list[tuple[str, str]], coverage: Tensor) -> Tensor:
    """Embedding rows for each slice's (contrast, aux contrast). One not trained on is "any"."""
    known = network.architecture.contrasts
    rows = [[known.index(name if name in known else ANY) for name in pair] for pair in pairs]
    target, aux = torch.tensor(rows, device=coverage.device).T
    aux = (aux + 1) * coverage.flatten(1).any(1)
    return torch.stack([target.expand_as(aux), aux], 1)


def _padded(planes: Tensor, stride: int) -> Tensor:
    rows, cols = (-size % stride for size in planes.shape[-2:])
    return pad(planes, (0, cols, 0, rows), "replicate") if rows or cols else planes


def _centre_and_changes(stack: Tensor) -> Tensor:
    """Neighbours are nearly equal to the slice, so the network is shown how they differ."""
    centre = stack[:, NEIGHBOURS, None]
    return torch.cat([2 * centre, _CHANGE_GAIN * (stack[:, _OTHERS] - centre)], 1)


@attrs.frozen(eq=False)
class Refined(Estimate):
    log_error: Tensor | None = None  # of each pixel after the data step, where the weights tell


class NetworkDenoiser:
    """A network bound to one batch of slices.

    Flow-stage weights model p(x | aux) and see nothing of the measurement. Unrolled weights
    (`refines`) also see the linear estimates, the last data step and their own last features.
    """

    def __init__(self, network: Network, context: Context, labels: Tensor, refines: bool) -> None:
        self.network, self.labels, self.refines = network, labels, refines
        self.measured = [math.log(context.noise / 0.01) / 1.5, math.log(context.gain) / 2]
        # What the operator would have lost of the aux is the best guess at what it lost of x.
        lost = (context.aux_stack - context.seen_stack) * context.coverage[:, None] * refines
        self.details = [lost[:, NEIGHBOURS].clone(), lost[:, _OTHERS].mean(1)]
        slope = lost[:, NEIGHBOURS + 1] - lost[:, NEIGHBOURS - 1]
        planes = [
            _centre_and_changes(context.first_stack * refines),
            _centre_and_changes(context.aux_stack),
            8 * torch.stack([*self.details, slope], 1),
            context.coverage[:, None],
        ]
        if network.architecture.guide_cues:
            fine = fine_detail(context.aux) * context.coverage * refines
            planes.append(guide_cues(context, [self.details[0], fine]) * refines)
            self.details += [fine, slope, *slopes(self.details[0])]
        self.dtype, self.stride = network_dtype(labels.device), network.architecture.stride
        with network_precision(labels.device):
            joined = _padded(torch.cat(planes, 1), self.stride)
            self.context = network.encode_context(joined.to(self.dtype))

    def __call__(
        self, noisy: Tensor, level: float | Tensor, previous: Estimate | None = None
    ) -> Estimate:
        """`level` may also be given for each slice, as (slices, 1, 1)."""
        levels = torch.as_tensor(level, dtype=noisy.dtype, device=noisy.device).reshape(-1, 1, 1)
        measured = levels.new_tensor(self.measured).expand(len(levels), 2) * self.refines
        conditions = torch.cat([(levels[:, 0].log() + 2) / 1.5, measured], 1)
        previous = previous if self.refines else None
        correction = torch.zeros_like(noisy) if previous is None else noisy - previous.image
        shrink = (1 + levels**2).rsqrt()  # Karras et al. 2022, for data of unit size
        planes = _padded(torch.stack([2 * shrink * noisy, 4 * correction / levels], 1), self.stride)
        carried = None if previous is None else previous.features
        with network_precision(noisy.device):
            output, features = self.network(
                planes.to(self.dtype), self.context, self.labels, conditions, carried
            )
        change, *gains = output[..., : noisy.shape[1], : noisy.shape[2]]
        image = shrink**2 * noisy + levels * shrink * change
        if not self.refines:
            return Estimate(image)
        for gain, detail in zip(gains, self.details, strict=False):
            image = torch.addcmul(image, gain, detail)
        trust = self.network.trust(conditions[0])[0] - self.measured[1]
        told = self.network.architecture.predicts_error
        log_error = _USUAL_LOG_ERROR + _LOG_ERROR_GAIN * gains[-1] if told else None
        return Refined(image, 0.5 * levels[0, 0, 0] * trust.exp(), features, log_error)
