import attrs
import numpy as np
import pytest
import torch
from scipy import fft

from mpflow.data.phantom import head_phantom
from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.case import load_case
from mpflow.pipeline.reconstruct.plan import resolve
from mpflow.recipe import load_recipe
from mpflow.scans.guide_intensity import as_guide
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import Image, KSpace


def case_of(scan, guide):
    plan = resolve(load_recipe("default"), scan, [guide])
    return load_case(plan, scan, [guide], torch.device("cpu"))


def placed(aux, target, acceleration):
    """The case of single-coil k-space of the target, which has no position."""
    rng, axes, columns = np.random.default_rng(0), (0, 1), target.data.shape[1]
    mask = np.abs(np.arange(columns) - columns // 2) < 0.16 * columns / acceleration
    mask = np.broadcast_to(mask | (rng.random(columns) < 0.7 / acceleration), target.data.shape[:2])
    full = fft.fftshift(fft.fft2(fft.ifftshift(target.data, axes), None, axes, "ortho"), axes)
    full += rng.normal(0, 10, (*full.shape, 2)) @ [1, 1j]
    scan = KSpace((full * mask[..., None])[None], mask[..., None].copy())
    return case_of(scan, attrs.evolve(aux, source="aux.nii"))


@pytest.mark.parametrize(("target", "acceleration"), [("t2", 4), ("flair", 8)])
def test_aliasing_neither_moves_nor_uncovers_an_aligned_aux(slab, target, acceleration):
    t1, case = slab["t1"], placed(slab["t1"], slab[target], acceleration)
    [guide] = case.problem.guides
    unmoved = as_guide(t1).data
    np.testing.assert_array_equal(guide.image, unmoved / np.float32(intensity_scale(unmoved)))
    np.testing.assert_array_equal(case.output.affine, t1.affine)
    assert guide.coverage.all()


def test_an_aux_that_moved_on_the_same_grid_is_brought_back(slab):
    t1 = slab["t1"]
    case = placed(attrs.evolve(t1, data=np.roll(t1.data, (4, -3), (0, 1))), slab["t2"], 4)
    transform = np.array(case.inferred["registration"]["transform"])
    np.testing.assert_allclose(transform[:3, 3], [4, -3, 0], atol=0.4)


def test_an_aux_with_rows_and_columns_swapped_is_refused():
    head = head_phantom((132, 132, 20), 1.5)
    swapped = attrs.evolve(head["t1"], data=head["t1"].data.swapaxes(0, 1))
    with pytest.raises(MpflowError, match=r"^aux\.nii: it does not match"):
        placed(swapped, head["t2"], 3)


def test_without_a_position_the_shapes_must_agree(slab):
    swapped = attrs.evolve(slab["t1"], data=slab["t1"].data.swapaxes(0, 1))
    with pytest.raises(MpflowError, match=r"^aux\.nii: its shape is \(200, 168, 6\)"):
        placed(swapped, slab["t2"], 4)


def test_a_z_scored_aux_gives_the_problem_that_the_plain_one_does(slab):
    t1, t2 = slab["t1"], slab["t2"]
    scan = Image(t2.data[::2, ::2].copy(), t2.affine @ np.diag([2, 2, 1, 1]))
    plain, scored = (
        case_of(scan, Image(data, t1.affine)).problem.guides[0]
        for data in (t1.data, (t1.data - t1.data.mean()) / t1.data.std())
    )
    torch.testing.assert_close(scored.image, plain.image, atol=2e-3, rtol=0)
    assert torch.equal(scored.coverage, plain.coverage)
