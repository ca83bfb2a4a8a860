"""Fitting a stack's motion and shading to the image that the other stacks give."""

import attrs
import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor

from mpflow_operators.image.stacks.placed import Placed

_POINTS = 30_000  # they place a stack to a few hundredths of a millimetre
FEWEST = 500  # with fewer voxels of tissue in common, a stack is left as it is
_STEPS, _SETTLED = 6, 0.01  # of Gauss-Newton; voxels
_SHADING_MM, _CELL_MM = 20, 8  # a standard deviation; coils shade more slowly than tissue changes
_PULL = 0.02  # of a cell full of tissue: how firmly the shading is held to its mean
_BRIGHTER = 1.06  # on a real visit, ordinary slices reached 1.04, and the last two of a stack 1.15
_FULL = 0.5  # of the fullest slice's tissue; one that grazes the head is predicted poorly


def _moved(stack: Placed, step: np.ndarray, spacing: np.ndarray) -> Placed:
    """`step` is a rotation vector about the stack's centre and then a shift, in mm."""
    from scipy.spatial.transform import Rotation

    turn, centre = Rotation.from_rotvec(step[:3]).as_matrix(), stack.places.mean(1).cpu().numpy()
    in_voxels = turn * spacing / spacing[:, None]
    change = from_matvec(in_voxels, centre - in_voxels @ centre + step[3:] / spacing)
    return attrs.evolve(stack, mapping=change @ stack.mapping)


def refined_motion(stack: Placed, others: Tensor, shared: Tensor, spacing: np.ndarray) -> Placed:
    """`others` is the real FFT of their image, and `shared` the stack's voxels that they cover."""
    if (count := int(shared.sum())) < FEWEST:
        return stack
    some = stack.only(shared).only(slice(None, None, count // _POINTS | 1))
    blurred = torch.fft.irfftn(others * stack.blur, stack.shape)
    for _ in range(_STEPS):
        seen, values = (t.cpu().numpy() for t in (some.points.gather(blurred), some.values))
        slopes = np.stack(
            [
                _moved(some, shift / 2, spacing).points.gather(blurred).cpu().numpy()
                - _moved(some, -shift / 2, spacing).points.gather(blurred).cpu().numpy()
                for shift in np.eye(6)[3:] * spacing.min()
            ],
            1,
        ) / spacing.min()  # fmt: skip
        levers = some.places.T.cpu().numpy() * spacing
        levers -= levers.mean(0)
        # A gain that changes linearly across the head, and an offset, are fitted alongside.
        shading = np.column_stack([seen, seen[:, None] * levers, np.ones_like(seen)])
        design = np.hstack([np.cross(levers, slopes), slopes, shading])
        fit = np.linalg.lstsq(design, values)[0]
        step = fit[:6] / fit[6]
        some = _moved(some, step, spacing)
        if (
            np.abs(step[3:]).max() + np.abs(step[:3]).max() * levers.std()
            < _SETTLED * spacing.min()
        ):
            break
    return attrs.evolve(stack, mapping=some.mapping)


def shading(stack: Placed, predicted: Tensor, shared: Tensor, spacing: np.ndarray) -> Tensor:
    """At each of its voxels, how much brighter the stack is than the others predict."""
    from scipy import ndimage

    if shared.sum() < FEWEST:
        return torch.ones_like(predicted)
    cells = (stack.places.cpu().numpy().T * spacing / _CELL_MM).T
    shape, inside = np.ceil(cells.max(1)).astype(int) + 1, shared.cpu().numpy()
    flat = np.ravel_multi_index(cells[:, inside].round().astype(int), shape)
    own, theirs = (
        ndimage.gaussian_filter(
            np.bincount(flat, values[shared].cpu(), shape.prod()).reshape(shape),
            _SHADING_MM / _CELL_MM,
            mode="constant",
        )
        for values in (stack.values, predicted)
    )
    pull = _PULL * theirs.max()
    field = torch.from_numpy((own + pull * own.sum() / theirs.sum()) / (theirs + pull)).to(
        predicted
    )
    places = predicted.new_tensor((2 * cells.T / (shape - 1) - 1)[:, ::-1].copy())
    return torch.nn.functional.grid_sample(
        field[None, None], places[None, None, None], align_corners=True
    ).flatten()


def slice_gains(stack: Placed, predicted: Tensor, shared: Tensor) -> Tensor:
    """At each voxel, the gain of its slice if that is clearly brighter than the rest, or else 1.

    The slices at a stack's ends have fewer neighbours to saturate them. Dark slices are left, as
    they may only be those that a parallel stack shows too bright.
    """
    axis = int(np.linalg.norm(stack.mapping[:3, :3], axis=0).argmax())
    slices = stack.indices[axis].unique(return_inverse=True)[1]
    ratios, owners = (stack.values / predicted)[shared], slices[shared]
    counts = owners.bincount(minlength=int(slices.max()) + 1)
    gains, judged = predicted.new_ones(len(counts)), counts >= max(FEWEST, _FULL * counts.max())
    if judged.any():
        medians = torch.stack([ratios[owners == index].median() for index in judged.nonzero()])
        gains[judged] = medians / medians.median()
    return gains.where(gains > _BRIGHTER, 1)[slices]
