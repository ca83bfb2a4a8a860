"""Files written by the ismrmrd package, of a Gaussian blob whose k-space has a closed form."""

from itertools import product

import ismrmrd
import numpy as np
import pytest
from ismrmrd import xsd
from nibabel.eulerangles import euler2mat

from mpflow.errors import MpflowError
from mpflow.scans.read import read_scan

DIRECTIONS = euler2mat(0.2, -0.1, 0.3)
CENTRE, COILS = np.array([10.0, -20, 30]), np.array([[1], [0.5j]])
OFFSET, FIELD, WIDTH = np.array([4.0, -3, 2]), np.array([96.0, 48, 48]), 5.0  # mm


def spectrum(matrix):
    """The blob's, at OFFSET along readout, phase and slice. Its transform peaks at 1."""
    axes = []
    for n, mm, offset in zip(matrix, FIELD, OFFSET, strict=True):
        f = (np.arange(n) - n // 2) / mm
        axes.append(np.exp(-2 * (np.pi * WIDTH * f) ** 2 - 2j * np.pi * f * offset))
    return np.einsum("x,y,z->xyz", *axes)


FLAT, SLAB = spectrum((24, 12, 1)), spectrum((24, 12, 12))


def line(kspace, y, z=0, *flags, start=0, gain=1, idx=None, **head):
    head = {"center_sample": 12 - start, "position": tuple(CENTRE), "sample_time_us": 2} | head
    head |= dict(zip(("read_dir", "phase_dir", "slice_dir"), map(tuple, DIRECTIONS), strict=True))
    made = ismrmrd.Acquisition.from_array(
        (gain * COILS * kspace[start:, y, z]).astype("c8"), **head
    )
    for key, value in (
        {"kspace_encode_step_1": y, "kspace_encode_step_2": z} | (idx or {})
    ).items():
        setattr(made.idx, key, value)
    for flag in flags:
        made.set_flag(flag)
    return made


def write(folder, lines, partitions=1, centre=6, recon=(12, 12), about=None, **encoding):
    def space(matrix, field):
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**dict(zip("xyz", matrix, strict=True))),
            fieldOfView_mm=xsd.fieldOfViewMm(**dict(zip("xyz", field, strict=True))),
        )

    depth = 48 if partitions > 1 else 4
    limits = xsd.encodingLimitsType(kspace_encoding_step_1=xsd.limitType(maximum=11, center=centre))
    encoding = xsd.encodingType(
        encodedSpace=space((24, 12, partitions), (96, 48, depth)),
        reconSpace=space((*recon, partitions), (48, 48, depth)),
        encodingLimits=limits,
        **{"trajectory": xsd.trajectoryType.CARTESIAN} | encoding,
    )
    conditions = xsd.experimentalConditionsType(H1resonanceFrequency_Hz=128_000_000)
    header = xsd.ismrmrdHeader(
        experimentalConditions=conditions, encoding=[encoding], **about or {}
    )
    with ismrmrd.File(str(folder / "a.mrd"), "w") as file:
        file["dataset"].header = header
        file["dataset"].acquisitions = lines
    return folder / "a.mrd"


def blob_position(scan):
    """The centre of mass of the image, in LPS."""
    image = np.fft.ifft2(np.fft.ifftshift(scan.data[0], (0, 1)), axes=(0, 1))
    image = np.fft.fftshift(image, (0, 1)).real
    first = np.array([*(n // 2 - m // 2 for n, m in zip(image.shape, scan.crop, strict=False)), 0])
    index = (np.indices(image.shape) * image).sum((1, 2, 3)) / image.sum() - first
    return (scan.affine @ [*index, 1])[:3] * [-1, -1, 1]


@pytest.mark.parametrize("recon", [(12, 12), (18, 17)])
def test_interleaved_slices_lie_where_their_positions_say(tmp_path, recon):
    lines = [
        line(FLAT, y, gain=gain, idx={"slice": n}, position=tuple(CENTRE + mm * DIRECTIONS[2]))
        for y, (n, (mm, gain)) in product(range(12), enumerate([(5, 2), (-5, 1), (0, 5)]))
    ]
    scan = read_scan(write(tmp_path, lines, recon=recon))
    np.testing.assert_allclose(np.abs(scan.data[0]).max((0, 1)), [1, 5, 2])
    np.testing.assert_allclose(scan.spacing, [48 / recon[0], 48 / recon[1], 5], rtol=1e-5)
    expected = CENTRE + [*OFFSET[:2], 5 / 8] @ DIRECTIONS
    np.testing.assert_allclose(blob_position(scan), expected, atol=0.05)


@pytest.mark.parametrize("skipped", [[], [(0, 1), (1, 2)]])
def test_3d_kspace_gives_slices_along_a_fully_sampled_axis(tmp_path, skipped):
    places = [place for place in product(range(12), repeat=2) if place not in skipped]
    scan = read_scan(write(tmp_path, [line(SLAB, y, z) for y, z in places], partitions=12))
    assert scan.data.shape == ((2, 12, 12, 12) if skipped else (2, 24, 12, 12))
    assert (~scan.mask).sum() == len(skipped)
    np.testing.assert_allclose(blob_position(scan), CENTRE + OFFSET @ DIRECTIONS, atol=0.05)


def test_partial_fourier_is_centred(tmp_path):
    lines = [
        line(FLAT, y, start=4, discard_pre=2, idx={"kspace_encode_step_1": y - 3})
        for y in range(3, 12)
    ]
    scan = read_scan(write(tmp_path, lines, centre=3))
    measured = np.zeros(FLAT.shape, bool)
    measured[6:, 3:] = True
    np.testing.assert_array_equal(scan.mask, measured)
    np.testing.assert_allclose(scan.data[1], 0.5j * FLAT * measured, atol=1e-6)


def test_averages_noise_scans_and_navigators(tmp_path):
    lines = [line(FLAT * 0 + 1, 0, 0, ismrmrd.ACQ_IS_NOISE_MEASUREMENT, sample_time_us=16)]
    lines += [line(FLAT, 6, 0, ismrmrd.ACQ_IS_PHASECORR_DATA, ismrmrd.ACQ_IS_REVERSE, gain=99)]
    lines += [line(FLAT, y, gain=1 + n, idx={"average": n}) for y in range(12) for n in (0, 1)]
    scan = read_scan(write(tmp_path, lines))
    np.testing.assert_allclose(scan.data[0], 1.5 * FLAT, atol=1e-6)
    # An eighth of the bandwidth, against two averages: √(8 / 2).
    np.testing.assert_allclose(scan.noise, np.tile(2 * COILS, 24), rtol=1e-6)
    assert scan.noise.dtype == np.complex64


@pytest.mark.parametrize("mode", ["embedded", "separate"])
def test_calibration_lines_are_data_unless_scanned_separately(tmp_path, mode):
    lines = [line(FLAT, y) for y in range(0, 12, 2)]
    lines += [line(FLAT, y, 0, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION) for y in (5, 6, 7)]
    factor = xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1)
    parallel = xsd.parallelImagingType(
        accelerationFactor=factor, calibrationMode=xsd.calibrationModeType(mode)
    )
    scan = read_scan(write(tmp_path, lines, parallelImaging=parallel))
    assert scan.mask[0].sum() == (8 if mode == "embedded" else 6)
    np.testing.assert_allclose(scan.data[0], FLAT * scan.mask, atol=1e-6)
    reference = scan.data if mode == "embedded" else scan.calibration
    np.testing.assert_allclose(reference[0, :, 5:8], FLAT[:, 5:8], atol=1e-6)


@pytest.mark.parametrize(
    ("extra", "encoding", "cause"),
    [
        ([], {"trajectory": xsd.trajectoryType.SPIRAL}, "spiral.*only Cartesian"),
        ([line(FLAT, 6, idx={"contrast": 1})], {}, "2 contrasts"),
        ([line(FLAT, 5, 0, ismrmrd.ACQ_IS_REVERSE)], {}, "EPI"),
        ([line(FLAT, 6, gain=np.nan)], {}, "NaN"),
        ([line(FLAT, 6, idx={"slice": 1})], {}, "repeat another's position"),
        ([line(FLAT, 6, idx={"kspace_encode_step_1": 60000})], {}, "too large"),
        ([line(SLAB, 6, 1, idx={"slice": 1}, position=(0, 0, 0))], {}, "several 3-D slabs"),
    ],
)
def test_what_is_not_one_cartesian_volume_is_refused(tmp_path, extra, encoding, cause):
    with pytest.raises(MpflowError, match=rf"a\.mrd: .*{cause}"):
        read_scan(write(tmp_path, [line(FLAT, 6), *extra], **encoding))


def made_by(vendor, **parameters):
    longs = [xsd.userParameterLongType(name=key, value=n) for key, n in parameters.items()]
    return {
        "acquisitionSystemInformation": xsd.acquisitionSystemInformationType(systemVendor=vendor),
        "userParameters": xsd.userParametersType(userParameterLong=longs),
    }


def every_line(kspace):
    return [line(kspace, y, z) for y, z in np.ndindex(kspace.shape[1:])]


@pytest.mark.parametrize("vendor", ["SIEMENS", "Siemens Healthineers"])
@pytest.mark.parametrize(("kspace", "axes"), [(FLAT, 2), (SLAB, 3)])
def test_siemens_images_are_the_forward_transform(tmp_path, vendor, kspace, axes):
    lines = [*every_line(kspace.conj()), line(FLAT * 0 + 1, 0, 0, ismrmrd.ACQ_IS_NOISE_MEASUREMENT)]
    scan = read_scan(write(tmp_path, lines, kspace.shape[2], about=made_by(vendor)))
    expected = CENTRE + OFFSET[:axes] @ DIRECTIONS[:axes]
    np.testing.assert_allclose(blob_position(scan), expected, atol=0.05)
    # The noise's covariance must be that of the coils as they are returned.
    gain = scan.data[1].sum() / scan.data[0].sum()
    np.testing.assert_allclose(scan.noise[1] / scan.noise[0], gain, atol=1e-5)


@pytest.mark.parametrize(
    ("axis", "stated"), [(0, True), (1, True), (2, True), (1, False), (2, False)]
)
def test_lines_of_alternating_sign_are_undone(tmp_path, axis, stated):
    chopped = SLAB * (-1) ** np.indices(SLAB.shape)[axis]
    chops = {f"Chop{name}": int(n != axis) for n, name in enumerate("XYZ") if stated}
    about = made_by("GE MEDICAL SYSTEMS", **chops)
    scan = read_scan(write(tmp_path, every_line(chopped), 12, about=about))
    np.testing.assert_allclose(blob_position(scan), CENTRE + OFFSET @ DIRECTIONS, atol=0.05)
    assert len(scan.notes) == (not stated)


def test_ge_echo_calibration_is_not_image_data(tmp_path):
    extra = [line(FLAT, 6, idx={"kspace_encode_step_1": 12 + n, "segment": n}) for n in range(4)]
    scan = read_scan(write(tmp_path, every_line(FLAT) + extra, about=made_by("GE MEDICAL SYSTEMS")))
    np.testing.assert_allclose(scan.data[0], FLAT, atol=1e-6)
    assert "left out" in scan.notes[0]


def numbered_by_slice(layers, step):
    def position(z):
        return tuple(CENTRE + (z - 6) * step * DIRECTIONS[2])

    return [
        line(layers, y, z, idx={"slice": z, "kspace_encode_step_2": 0}, position=position(z))
        for y, z in np.ndindex(12, 12)
    ]


@pytest.mark.parametrize("step", [4, -4, 0])
def test_partitions_may_be_numbered_as_slices(tmp_path, step):
    layers = FLAT * np.exp(-np.abs(np.arange(12) - 6) - 0.3j * np.arange(12))
    scan = read_scan(write(tmp_path, numbered_by_slice(layers, step), 12, about=made_by("GE")))
    slices = np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(layers, 2), norm="ortho"), 2)
    np.testing.assert_allclose(scan.data[0], slices, atol=1e-5)
    last = (scan.affine @ [6, 6, 11, 1])[:3] * [-1, -1, 1]
    np.testing.assert_allclose(last, CENTRE + 5 * (step or 4) * DIRECTIONS[2], atol=1e-3)


def test_slices_of_a_3d_scan_stay_slices_and_a_doubt_is_refused(tmp_path):
    slices = FLAT * np.sin(np.linspace(0.1, 3, 12))
    scan = read_scan(write(tmp_path, numbered_by_slice(slices, 4), 12))
    np.testing.assert_allclose(scan.data[0], slices, atol=1e-6)
    unclear = FLAT * (1 + (np.arange(12) == 6))
    with pytest.raises(MpflowError, match=r"a\.mrd: .*partitions from slices"):
        read_scan(write(tmp_path, numbered_by_slice(unclear, 4), 12))
    assert read_scan(write(tmp_path, numbered_by_slice(unclear, 4), 1)).data.shape[3] == 12
    assert read_scan(write(tmp_path, every_line(unclear), 12)).data.shape[3] == 12


NARROW = FLAT * np.exp(-np.abs(np.arange(12) - 6))[:, None]


@pytest.mark.parametrize("measured", [range(4, 12), range(8)])
def test_the_echo_tells_which_side_partial_fourier_left_out(tmp_path, measured):
    lines = [line(NARROW, y, idx={"kspace_encode_step_1": n}) for n, y in enumerate(measured)]
    scan = read_scan(write(tmp_path, lines, centre=6))
    expected = NARROW * np.isin(np.arange(12), measured)[:, None]
    np.testing.assert_allclose(scan.data[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "first"), [("separate", 0), ("external", 1), ("separate", 4), ("other", 0)]
)
def test_a_reference_scan_may_count_its_own_lines(tmp_path, mode, first):
    lines, flag = [line(FLAT, y) for y in range(0, 12, 2)], ismrmrd.ACQ_IS_PARALLEL_CALIBRATION
    lines += [
        line(FLAT, 4 + n, 0, flag, gain=3, idx={"kspace_encode_step_1": first + n})
        for n in range(4)
    ]
    factor = xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1)
    parallel = xsd.parallelImagingType(
        accelerationFactor=factor, calibrationMode=xsd.calibrationModeType(mode)
    )
    scan = read_scan(write(tmp_path, lines, parallelImaging=parallel))
    y = np.arange(12)[:, None]
    np.testing.assert_allclose(scan.data[0], FLAT * (y % 2 == 0), atol=1e-6)
    np.testing.assert_allclose(scan.calibration[0], 3 * FLAT * (y // 4 == 1), atol=1e-6)
