"""How each slice differs from the mean of its two neighbours, and what of that repeats.

Anatomy makes every slice differ from its neighbours, but not in step with the passes. So the
difference is regressed on what a small change of gain or position would do, with one coefficient
common to all slices and one for each pass.
"""

import attrs
import numpy as np

from mpflow.toolkit import TISSUE

# The columns of a table of changes, which has a row for each pass. Gain is a logarithm, the shifts
# within the slice are in mm, the turn is in radians, and the shift across is in slice spacings.
GAIN, DOWN, RIGHT, TURN, ACROSS = range(5)
_CALM = 0.03  # of bright tissue; slices that differ by less are trusted no further
_NEARBY = 5  # pixels over which that difference is averaged
_TILE = 8  # pixels; further apart than this, anatomy errs independently
_TILES_WORTH = 3  # slabs; on blocks of brains, this found more flaws with no more false alarms
_FEWEST_TILES = 9  # with fewer, the variance cannot be estimated
_FEWEST_ROUNDS = 2  # slices of each pass that lie between two others


@attrs.frozen(eq=False)
class Fit:
    """Tables of changes."""

    changes: np.ndarray  # they sum to zero over the passes
    errors: np.ndarray  # standard errors


@attrs.frozen(eq=False)
class Comparison:
    """Each voxel is weighted by how little the anatomy around it changes from slice to slice."""

    places: np.ndarray  # of the slices that were compared
    differences: np.ndarray  # (slices, pixels)
    effects: np.ndarray  # (slices, kinds of change, pixels)
    tiles: np.ndarray  # the tile that each pixel lies in

    @classmethod
    def of(cls, blurred: np.ndarray, pixel: np.ndarray, usable: np.ndarray) -> "Comparison":
        """From slices with bright tissue at 1, and the sizes of their pixels in mm."""
        from scipy.ndimage import uniform_filter

        places = 1 + np.flatnonzero(usable[:-2] & usable[1:-1] & usable[2:])
        below, own, above = (blurred[places + step] for step in (-1, 0, 1))
        between = (below + above) / 2
        mean = (own + between) / 2
        unrest = uniform_filter((own - below) ** 2 + (own - above) ** 2, (0, _NEARBY, _NEARBY))
        weights = (mean > TISSUE) / np.sqrt(unrest / 2 + _CALM**2)
        # What moved in over the edge of the field of view is unknown.
        inner = np.zeros(mean.shape[1:], bool)
        inner[2:-2, 2:-2] = weights[:, 2:-2, 2:-2].any(0)
        rows, cols = np.nonzero(inner)
        down = (mean[:, rows + 1, cols] - mean[:, rows - 1, cols]) / np.float32(2 * pixel[0])
        right = (mean[:, rows, cols + 1] - mean[:, rows, cols - 1]) / np.float32(2 * pixel[1])
        y, x = (
            ((at - (size - 1) / 2) * mm).astype(np.float32)
            for at, size, mm in zip((rows, cols), inner.shape, pixel, strict=True)
        )
        across = (above - below)[:, inner] / 2
        effects = np.stack([mean[:, inner], -down, -right, x * down - y * right, across], 1)
        weights, tiles = weights[:, inner], rows // _TILE * inner.shape[1] + cols // _TILE
        return cls(places, (own - between)[:, inner] * weights, effects * weights[:, None], tiles)

    def fit(self, passes: int) -> Fit | None:
        """None where there is too little tissue to tell."""
        holding = self.places[self.effects[:, GAIN].any(1)]
        rounds = np.bincount(holding % passes, minlength=passes).min()
        if rounds < _FEWEST_ROUNDS or len(np.unique(self.tiles)) < _FEWEST_TILES:
            return None
        member = self.places % passes == np.arange(passes)[:, None]
        normals = np.tensordot(member, self.effects @ self.effects.swapaxes(1, 2), 1)
        inverses = np.linalg.pinv(normals.astype(float), hermitian=True)[self.places % passes]
        shares = (inverses @ (self.effects @ self.differences[..., None]))[..., 0]
        coefficients = member @ shares
        fitted = coefficients[self.places % passes, None].astype(np.float32) @ self.effects
        # The influence of each tile of each slice on its pass's coefficients.
        scores = self.effects * (self.differences[:, None] - fitted)
        order = np.argsort(self.tiles)
        starts = np.unique(self.tiles[order], return_index=True)[1]
        influence = inverses @ np.add.reduceat(scores[..., order], starts, 2)
        # A change in one pass shows in its own slices, and half as much, reversed, in the next.
        own = np.eye(passes)
        undo = np.linalg.pinv(own - (np.roll(own, 1, 0) + np.roll(own, -1, 0)) / 2)
        influence = (undo @ member)[..., None, None] * influence  # pass, slice, kind, tile
        # Errors are correlated both along a column of tiles and within a few whole slices, so
        # the variance is taken with each as the cluster, and the larger one counts.
        by_tile = np.square(influence.sum(1)).sum(-1)
        series = np.pad(influence.sum(-1), ((0, 0), (passes, passes), (0, 0))).cumsum(1)
        by_slab = np.square(series[:, passes:] - series[:, :-passes]).sum(1) / passes
        # Few slabs give an erratic variance, so theirs is drawn towards that of the tiles.
        pooled = (_TILES_WORTH * by_tile + rounds * by_slab) / (_TILES_WORTH + rounds - 1)
        variance = np.maximum(by_tile, pooled)
        return Fit(undo @ coefficients, np.sqrt(variance))
