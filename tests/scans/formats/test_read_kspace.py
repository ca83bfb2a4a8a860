"""fastMRI, .npy and BART files, against the arrays that they were made from."""

import shutil
import subprocess
import tracemalloc
from contextlib import suppress

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpflow.errors import MpflowError
from mpflow.scans.formats.cfl import parse_dimensions
from mpflow.scans.read import read_image, read_scan
from mpflow.scans.types import KSpace

fuzz = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 2), np.float32).view("c8")[..., 0]


def centred(transform, array, axes):
    shifted = np.fft.ifftshift(array, axes)
    return np.fft.fftshift(transform(shifted, axes=axes, norm="ortho"), axes)


FULL = noise(3, 4, 16, 12)  # slices, coils, rows, cols
LINES = np.isin(np.arange(12), [0, 3, 5, 6, 7, 11])


def h5(folder, **datasets):
    with h5py.File(folder / "a.h5", "w") as file:
        file.update(datasets)
    return folder / "a.h5"


def header(encoded, field, recon, recon_field, trajectory="cartesian"):
    def space(tag, *triples):
        matrix, mm = ("<x>{}</x><y>{}</y><z>{}</z>".format(*triple) for triple in triples)
        return (
            f"<{tag}><matrixSize>{matrix}</matrixSize><fieldOfView_mm>{mm}</fieldOfView_mm></{tag}>"
        )

    return (
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>'
        + space("encodedSpace", (*encoded, 1), (*field, 7.5))
        + space("reconSpace", (*recon, 1), (*recon_field, 5))
        + f"<trajectory>{trajectory}</trajectory></encoding></ismrmrdHeader>"
    )


def assert_holds(scan, kspace, mask):
    np.testing.assert_array_equal(scan.data, np.moveaxis(kspace * mask, 0, 3))
    np.testing.assert_array_equal(scan.mask[..., 0], np.broadcast_to(mask, kspace.shape[2:]))
    assert (scan.data.dtype, scan.mask.dtype, scan.mask.shape[2]) == (np.complex64, bool, 1)


@pytest.mark.parametrize("mask", [LINES, (np.arange(16) % 3 > 0)[:, None], noise(16, 12).real > 0])
def test_a_mask_is_stored_or_read_from_the_zeros(tmp_path, mask):
    stored = mask.squeeze().astype(np.float32)
    assert_holds(read_scan(h5(tmp_path, kspace=FULL * mask)), FULL, mask)
    assert_holds(read_scan(h5(tmp_path, kspace=FULL * mask, mask=stored)), FULL, mask)
    assert_holds(read_scan(h5(tmp_path, kspace=FULL.astype(">c16"), mask=stored)), FULL, mask)


def test_the_zeros_tell_the_axis_of_a_mask_on_square_kspace(tmp_path):
    square, rows = FULL[:, :, :12], LINES[:, None]
    assert_holds(read_scan(h5(tmp_path, kspace=square * rows, mask=LINES)), square, rows)


@pytest.mark.parametrize("coils", [np.s_[:, 0], np.s_[:, :1]])
def test_padding_is_unmeasured_whatever_the_mask_says(tmp_path, coils):
    measured = LINES & (np.arange(12) > 1) & (np.arange(12) < 10)
    scan = read_scan(h5(tmp_path, kspace=(FULL * measured)[coils], mask=LINES))
    assert_holds(scan, FULL[:, :1], measured)


def test_slices_may_differ_in_their_masks_and_be_empty():
    masks = np.stack([LINES, ~LINES, LINES & False])
    scan = read_scan(FULL * masks[:, None, None])
    np.testing.assert_array_equal(scan.mask[0].T, [LINES, ~LINES, LINES | True])


@pytest.mark.parametrize(
    ("encoded", "field", "recon", "shape"),
    [
        ((64, 32), (192, 96), 32, (64, 32)),
        ((32, 32), (96, 96), 48, (48, 48)),
        ((64, 24), (192, 108), 32, (64, 36)),
    ],
)
def test_a_disc_stays_round_and_of_its_size(tmp_path, encoded, field, recon, shape):
    x, y = ((np.arange(n) - n // 2) * mm / n for n, mm in zip(encoded, field, strict=True))
    kspace = centred(np.fft.fftn, np.exp(-(x[:, None] ** 2 + y**2) / 200), (0, 1))[None]
    xml = header(encoded, field, (recon, recon), (96, 96))
    scan = read_scan(h5(tmp_path, kspace=kspace + 1e-9, ismrmrd_header=xml))
    assert (scan.data.shape[1:3], scan.crop) == (shape, (recon, recon))
    assert scan.spacing == (96 / recon, 96 / recon, 5)
    assert scan.mask.sum() == np.prod(encoded)
    image = centred(np.fft.ifftn, scan.data[0, ..., 0], (0, 1)).real
    x, y = ((np.arange(n) - n // 2) * 96 / recon for n in shape)
    np.testing.assert_allclose(
        image / image.max(), np.exp(-(x[:, None] ** 2 + y**2) / 200), atol=1e-3
    )


def test_a_rounded_field_of_view_pads_nothing(tmp_path):
    xml = np.bytes_(header((640, 368), (280, 161.42), (320, 320), (140, 140)))
    path = h5(tmp_path, kspace=noise(1, 640, 368), ismrmrd_header=xml)
    with h5py.File(path, "a") as file:
        file.attrs["acquisition"] = "AXFLAIR"
    scan = read_scan(path)
    assert (scan.data.shape, scan.crop, scan.contrast) == ((1, 640, 368, 1), (320, 320), "flair")


def test_oversampling_that_was_removed_is_not_cropped_again(tmp_path):
    xml = header((32, 12), (64, 24), (16, 12), (32, 24))
    scan = read_scan(h5(tmp_path, kspace=FULL, ismrmrd_header=xml))
    assert (scan.crop, scan.spacing) == ((16, 12), (2, 2, 5))


PEAKED = FULL / (1 + np.hypot(*np.ogrid[-8:8, -6:6])) ** 3
SQUARE = (16, 12), (16, 12)


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        ({"reconstruction_rss": FULL.real}, "no 'kspace'.*reconstruction_rss"),
        ({"kspace": FULL.real}, "must be complex"),
        ({"kspace": FULL * 0}, "no signal"),
        ({"kspace": FULL[None]}, "--layout"),
        ({"kspace": np.where(LINES, FULL, np.nan)}, "NaN"),
        ({"kspace": np.fft.ifftshift(PEAKED, (2, 3))}, "must be centred"),
        ({"kspace": FULL, "mask": LINES[1:]}, "does not fit"),
        ({"kspace": FULL * LINES, "mask": np.roll(LINES, 1)}, "does not match"),
        ({"kspace": FULL, "ismrmrd_header": "<encoding"}, "not valid XML"),
        ({"kspace": FULL, "ismrmrd_header": header(*SQUARE, *SQUARE, "radial")}, "radial"),
        ({"kspace": FULL, "ismrmrd_header": header(*[(8, 8)] * 4)}, "encodedSpace is 8 × 8"),
        ({"kspace": FULL, "ismrmrd_header": header(*SQUARE, (9e4, 9e4), (16, 12))}, "too large"),
        ({"kspace": h5py.ExternalLink("other.h5", "kspace")}, "not followed"),
    ],
)
def test_a_bad_fastmri_file_is_refused(tmp_path, datasets, cause):
    with pytest.raises(MpflowError, match=rf"a\.h5: .*{cause}"):
        read_scan(h5(tmp_path, **datasets))


def test_a_spike_is_not_taken_for_the_centre():
    spiked = PEAKED.astype(np.complex64)
    spiked[0, 0, 1, 1] = 1e4
    assert_holds(read_scan(spiked), spiked, True)


def test_hdf5_reads_no_other_file_and_believes_no_huge_shape(tmp_path):
    layout = h5py.VirtualLayout(FULL.shape, "c8")
    layout[:] = h5py.VirtualSource(h5(tmp_path, kspace=FULL), "kspace", FULL.shape)
    FULL.tofile(raw := tmp_path / "raw")
    for cause, method, options in [
        ("not followed", "create_virtual_dataset", {"layout": layout}),
        ("not followed", "create_dataset", {"shape": FULL.shape, "dtype": "c8", "external": raw}),
        ("too large", "create_dataset", {"shape": (4000,) * 3, "dtype": "c8", "chunks": True}),
    ]:
        with h5py.File(tmp_path / "b.h5", "w") as file:
            getattr(file, method)("kspace", **options)
        with pytest.raises(MpflowError, match=cause):
            read_scan(tmp_path / "b.h5")


def test_kspace_is_held_once(tmp_path):
    path = h5(tmp_path, kspace=(kspace := noise(16, 16, 64, 48)), mask=np.arange(48) % 2)
    read_scan(path)
    tracemalloc.start()
    read_scan(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kspace.nbytes < peak < 1.15 * kspace.nbytes


def test_the_aux_or_a_layout_tells_slices_from_coils(tmp_path):
    np.save(path := tmp_path / "a.npy", FULL[0])
    assert_holds(read_scan(path, aux_shape=(16, 12, 1)), FULL[:1], True)
    assert_holds(read_scan(path, aux_shape=(16, 12, 4)), FULL[0][:, None], True)
    assert_holds(read_scan(path, "Coils, rows, columns", (16, 12, 4)), FULL[:1], True)
    for aux_shape in (None, (12, 16, 4)):
        with pytest.raises(MpflowError, match=r"slices or coils.*--layout"):
            read_scan(path, aux_shape=aux_shape)
    with pytest.raises(MpflowError, match="did you mean 'coils'"):
        read_scan(path, "coil,rows,cols")
    with pytest.raises(MpflowError, match="an image is needed"):
        read_image(path)


@given(st.permutations(range(4)), st.integers(0, 4))
@fuzz
def test_any_order_of_axes_can_be_named(order, singleton):
    stored = np.expand_dims(FULL.transpose(order), singleton)
    scan = read_scan(stored, ",".join(np.array(["slices", "coils", "rows", "cols"])[order]))
    assert_holds(scan, FULL, True)
    assert not np.shares_memory(scan.data, FULL)


WORDS = st.sampled_from(["slices", "partitions", "coils", "rows", "cols"]) | st.text(max_size=2)


@given(st.lists(WORDS, max_size=5), st.lists(st.integers(0, 3), max_size=5))
@fuzz
def test_any_layout_keeps_every_sample_or_is_refused(words, shape):
    with suppress(MpflowError):
        assert read_scan(noise(*shape), ",".join(["rows", *words])).data.size == np.prod(shape)


def test_a_bad_npy_file_is_refused(tmp_path):
    path = tmp_path / "a.npy"
    for array, cause in [
        (FULL.astype(object), "pickled"),
        (FULL[..., None].view("f4"), "imaginary"),
    ]:
        np.save(path, array)
        with pytest.raises(MpflowError, match=rf"a\.npy: .*{cause}"):
            read_scan(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(MpflowError, match="truncated"):
        read_scan(path)


def cfl(folder, array):
    (folder / "a.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    (folder / "a.cfl").write_bytes(array.astype("<c8").tobytes("F"))
    return folder / "a.cfl"


def test_cfl_is_column_major_with_coils_on_axis_3(tmp_path):
    stored = FULL.transpose(2, 3, 1, 0)
    for shape in [(16, 12, 1, 4), (1, 16, 12, 4), (16, 1, 12, 4, 1)]:
        cfl(tmp_path, stored[..., 0].reshape(shape))
        for name in ("a.cfl", "a.hdr", "a"):
            assert_holds(read_scan(tmp_path / name), FULL[:1], True)
    assert_holds(read_scan(cfl(tmp_path, stored.reshape(16, 12, 1, 4, *[1] * 9, 3))), FULL, True)
    with pytest.raises(MpflowError, match="dimension 5 has length 3"):
        read_scan(cfl(tmp_path, stored.reshape(16, 12, 1, 4, 1, 3)))
    with pytest.raises(MpflowError, match="may hold slices"):
        read_scan(cfl(tmp_path, stored.swapaxes(2, 3)))
    assert_holds(read_scan(tmp_path / "a", "rows,cols,slices,coils"), FULL, True)
    (tmp_path / "a.cfl").write_bytes(bytes(80))
    with pytest.raises(MpflowError, match="truncated"):
        read_scan(tmp_path / "a.cfl")


def test_3d_kspace_is_cut_along_a_fully_sampled_axis():
    slices = noise(5, 2, 16, 12) * LINES
    volume = centred(np.fft.fftn, slices, (0,))
    scan = read_scan(volume, "partitions,coils,rows,cols")
    np.testing.assert_allclose(scan.data, np.moveaxis(slices, 0, 3), atol=1e-5)
    np.testing.assert_array_equal(scan.mask[0, :, 0], LINES)
    with pytest.raises(MpflowError, match="undersampled along its partitions"):
        read_scan(volume, "cols,coils,rows,partitions")


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
@pytest.mark.parametrize("flags", [[], ["-3"]])
def test_bart_makes_the_same_image(tmp_path, flags):
    for call in (["phantom", "-x16", "-k", "-s2", *flags, "k"], ["fft", "-iu", "7", "k", "x"]):
        subprocess.run(["bart", *call], cwd=tmp_path, check=True)
    theirs = np.fromfile(tmp_path / "x.cfl", "<c8").reshape((16, 16, -1, 2), order="F")
    ours = centred(np.fft.ifftn, read_scan(tmp_path / "k").data, (1, 2))
    np.testing.assert_allclose(np.moveaxis(ours, 0, 3), theirs, atol=1e-5 * np.abs(theirs).max())


PIECES = st.sampled_from(["# Dimensions\n", "#", "\r\n", " ", "8", "0", "-1", "1e3", "9" * 30, "²"])


@given(st.lists(PIECES | st.text(max_size=3)).map("".join))
@fuzz
def test_any_cfl_header_gives_its_numbers_or_is_refused(text):
    with suppress(MpflowError):
        dimensions = parse_dimensions("# Dimensions\n" + text, "a.hdr")
        assert dimensions == tuple(map(int, text.partition("#")[0].split()))
        assert 0 < min(dimensions) <= max(dimensions) <= 4096


def test_m4raw_states_the_spacing_of_its_slices(tmp_path):
    spacing = "<spacingBetweenSlices>6.0</spacingBetweenSlices></encoding>"
    xml = header(*SQUARE, *SQUARE).replace("</encoding>", spacing)
    assert read_scan(h5(tmp_path, kspace=FULL, ismrmrd_header=xml)).spacing == (1, 1, 6)


def test_real_and_imaginary_parts_may_be_the_last_axis(tmp_path):
    pairs = np.stack([FULL.real, FULL.imag], -1)
    assert_holds(read_scan(h5(tmp_path, kspace=pairs)), FULL, True)
    assert_holds(read_scan(h5(tmp_path, kspace=pairs[:, 0].astype(">f8"))), FULL[:, :1], True)
    assert_holds(read_scan(h5(tmp_path, kspace=pairs[0]), "coils,rows,cols"), FULL[:1], True)
    coils_last = noise(2, 130, 10, 3)  # as Calgary-Campinas keeps them
    scan = read_scan(h5(tmp_path, kspace=coils_last.view("f4")))
    assert_holds(scan, np.moveaxis(coils_last, 3, 1), True)


def test_a_kspace_object_is_checked_as_a_file_is():
    unshifted = np.moveaxis(np.fft.ifftshift(PEAKED, (2, 3)), 0, 3)
    spiked = unshifted.copy()
    spiked[0, 8, 6] = 1e4
    for data, cause in [
        (unshifted, "must be centred"),
        (spiked, "must be centred"),
        (unshifted * 0, "no signal"),
        (unshifted * np.nan, "NaN"),
        (unshifted[0], "coils, rows, cols, slices"),
    ]:
        with pytest.raises(MpflowError, match=f"^raw: .*{cause}"):
            read_scan(KSpace(data, np.ones((16, 12, 1), bool), "raw"))
    shifted = np.fft.fftshift(unshifted, (1, 2))
    assert read_scan(KSpace(shifted, np.ones((16, 12, 1), bool))).data is shifted
