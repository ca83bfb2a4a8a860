"""Guidance that compares intensities, pixel by pixel."""

import attrs
from attrs.validators import and_, ge, le

from mpflow.protocols import Context, GuidanceLoss
from mpflow.toolkit import masked_mean, nmi, soft_bins


@attrs.frozen
class PixelMse:
    """The mean squared difference from the guide. It suits only a guide of the same contrast."""

    def bind(self, context: Context) -> GuidanceLoss:
        return lambda slices: masked_mean((slices - context.aux).square(), context.coverage)


@attrs.frozen
class MutualInformation:
    """One minus the normalised mutual information of each slice and its guide."""

    bins: int = attrs.field(default=24, validator=and_(ge(2), le(128)))
    """Histogram bins for each image."""
    softness: float = attrs.field(default=0.5, validator=ge(0.01))
    """The standard deviation, in bins, of the window that shares a pixel among them."""

    def bind(self, context: Context) -> GuidanceLoss:
        bins, softness, coverage = self.bins, self.softness, context.coverage.flatten(1)
        aux = soft_bins(context.aux.flatten(1), bins, softness) * coverage[..., None]
        covered = coverage.any(1)
        return lambda slices: (1 - nmi(soft_bins(slices.flatten(1), bins, softness), aux)) * covered
