"""L_P of Eq. 8: how far apart the embeddings of a slice and of its aux lie."""

from pathlib import Path
from typing import TypeVar

import attrs
import torch
from attrs.validators import and_, ge, gt, le
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize, pad

from mpflow.protocols import Context, GuidanceLoss
from mpflow.toolkit import SHIPPED, MpflowError, eroded, masked_mean
from mpflow_pamri.dense import MARGIN, REACH, DenseEncoders
from mpflow_pamri.encoders import FOREGROUND, Encoders
from mpflow_pamri.patch import PATCH, PatchEncoders

E = TypeVar("E", bound=Encoders)

_CELL = 4  # pixels between the windows over which dense errors are averaged


def _encoders_for(context: Context, source: str, network: type[E]) -> E:
    encoders = network.weights().frozen(source, context.coverage.device)
    design = encoders.design
    if context.contrast not in design.contrasts or context.aux_contrast != design.aux_contrast:
        raise MpflowError(
            f"{network.kind}.safetensors guides {' or '.join(design.contrasts)} by "
            f"{design.aux_contrast}, not '{context.contrast}' by '{context.aux_contrast}'. Name "
            "the contrasts with --contrast and --aux-contrast, or train this pair with "
            "`mpflow train pamri`"
        )
    return encoders


def _patches(slices: Tensor, stride: int) -> Tensor:
    """`(slices, patches, PATCH, PATCH)`, with zeros around the slice to fill the last ones."""
    rows, cols = (max(PATCH - size, (PATCH - size) % stride) for size in slices.shape[1:])
    wide = pad(slices, (cols // 2, cols - cols // 2, rows // 2, rows - rows // 2))
    return wide.unfold(1, PATCH, stride).unfold(2, PATCH, stride).flatten(1, 2)


@attrs.frozen
class Pamri:
    """PAMRI as published: the MSE of normalised embeddings, over foreground patches."""

    weights: str = SHIPPED
    """A folder from `mpflow train pamri`, or a Hugging Face repository id."""
    stride: int = attrs.field(default=21, validator=and_(ge(4), le(PATCH)))
    """Pixels between patches. An odd overlap evens out the grid of the ResNet's own strides."""

    def files(self) -> list[Path]:
        return [PatchEncoders.weights().find(self.weights)]

    def bind(self, context: Context) -> GuidanceLoss:
        encoders = _encoders_for(context, self.weights, PatchEncoders)

        def count(mask: Tensor) -> Tensor:
            return _patches(mask.float(), self.stride).sum((2, 3))

        covered = count(context.coverage)
        kept = (covered == count(torch.ones_like(context.coverage))) & (
            count(context.aux > FOREGROUND) > covered / 2
        )
        aux = normalize(encoders.embed_aux(_patches(context.aux, self.stride)[kept]))

        def loss(slices: Tensor) -> Tensor:
            target = normalize(encoders.embed_target(_patches(slices, self.stride)[kept]))
            errors = (target - aux).square().mean(1)
            return masked_mean(errors.new_zeros(kept.shape).masked_scatter(kept, errors), kept)

        return loss


@attrs.frozen
class DensePamri:
    """PAMRI with one embedding for each pixel."""

    weights: str = SHIPPED
    """A folder from `mpflow train pamri --recipe train-pamri-dense`, or a Hugging Face id."""
    tolerance: float = attrs.field(default=0.5, validator=gt(0))
    """The pull fades where the local mean of ‖u − w‖² passes this, as at a lesion that only one
    contrast shows. A large value gives the plain mean."""

    def files(self) -> list[Path]:
        return [DenseEncoders.weights().find(self.weights)]

    def bind(self, context: Context) -> GuidanceLoss:
        encoders = _encoders_for(context, self.weights, DenseEncoders)
        rows, cols = context.coverage.shape[1:]
        stack = pad(
            context.aux_stack, (MARGIN, MARGIN + cols % 2, MARGIN, MARGIN + rows % 2), "replicate"
        )
        aux = normalize(encoders.embed_aux(stack, context.contrast)[:, :rows, :cols], dim=-1)
        near_tissue = 1 - eroded((context.aux <= FOREGROUND).float(), 2)
        mask = eroded(context.coverage, REACH) * near_tissue

        def loss(slices: Tensor) -> Tensor:
            target = encoders.embed_target(
                pad(slices, (MARGIN,) * 4, "replicate"), context.contrast
            )
            errors = (normalize(target, dim=-1) - aux).square().sum(-1) * mask
            local = avg_pool2d(errors, 2 * _CELL, _CELL, _CELL)
            bounded = -self.tolerance * torch.expm1(-local / self.tolerance)  # Welsch's loss
            return bounded.sum((1, 2)) * _CELL**2 / mask.sum((1, 2)).clamp(min=1)

        return loss
