"""An output says of its position just what its input did."""

import nibabel as nib
import numpy as np
import pytest

import mpflow
from mpflow.data.phantom import head_phantom

HEAD = head_phantom((32, 32, 8), voxel=4)
SCANNER = nib.affines.from_matvec(np.diag([-1, 1, 3]), [10, -20, 5])
TEMPLATE = nib.affines.from_matvec(np.diag([-1.1, 1.1, 3.3]), [3, 4, -7])


def written(folder, *inputs):
    mpflow.reconstruct(*inputs, output=folder / "out.nii", recipe="interpolate")
    return nib.load(folder / "out.nii")


@pytest.mark.parametrize("codes", [(1, 1), (1, 0), (0, 2), (1, 4), (0, 0)])
def test_each_form_keeps_its_code_and_its_field_of_view(codes, tmp_path):
    scan = nib.Nifti1Image(HEAD["t2"].data, None)
    scan.set_qform(SCANNER, codes[0])
    scan.set_sform(TEMPLATE, codes[1])
    nib.save(scan, tmp_path / "scan.nii")
    out = written(tmp_path, tmp_path / "scan.nii")
    assert (out.header["qform_code"], out.header["sform_code"]) == codes
    assert out.header.get_zooms()[2] == pytest.approx(1, abs=0.1)
    for code, before, after in zip(
        codes, (SCANNER, TEMPLATE), (out.get_qform(), out.get_sform()), strict=True
    ):
        if code:
            corners = (
                nib.affines.apply_affine(affine, np.array(shape) - 0.5)
                for affine, shape in ((before, scan.shape), (after, out.shape))
            )
            np.testing.assert_allclose(*corners, atol=1e-3)


def test_kspace_has_no_position_unless_its_aux_lends_one(tmp_path):
    scan = mpflow.simulate(HEAD["t2"], recipe="kspace4").scan
    alone = written(tmp_path, scan).header
    assert (alone["qform_code"], alone["sform_code"], alone.get_zooms()) == (0, 0, (4, 4, 4))
    guided = written(tmp_path, scan, nib.Nifti1Image(HEAD["t1"].data, HEAD["t1"].affine))
    assert (guided.header["qform_code"], guided.header["sform_code"]) == (0, 2)
    np.testing.assert_allclose(guided.affine, HEAD["t1"].affine)
