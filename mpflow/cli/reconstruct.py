"""`mpflow reconstruct`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mpflow
from mpflow.cli.console import progress_bar
from mpflow.cli.options import Changes, Device, Output, RecipeName, Seed, Threads
from mpflow.text import guide_sentence, scan_sentence
from mpflow.threads import limit_threads


def reconstruct(
    scan: Path,
    /,
    *,
    output: Output,
    aux: Path | None = None,
    contrast: str | None = None,
    aux_contrast: str | None = None,
    recipe: RecipeName = None,
    changes: Changes = (),
    seed: Seed = None,
    samples: int | None = None,
    layout: str | None = None,
    report: Annotated[bool, Parameter(negative=())] = False,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Make a sharp image from a thick-slice, coarse or undersampled scan.

    Parameters
    ----------
    scan
        An image (NIfTI, MGZ, a DICOM folder) or k-space (fastMRI, ISMRMRD, .cfl, .npy).
    output
        The result, a .nii.gz or .nii file.
    aux
        A sharp image of the same head in another contrast, on any grid.
    contrast
        The scan's contrast: t1, t2, flair or any. By default from a BIDS file name, or else any.
    aux_contrast
        The aux's contrast, likewise.
    samples
        Average this many posterior draws, and write their standard deviation as OUT_std.nii.gz.
    layout
        The axes of a .npy file, such as coils,rows,cols.
    report
        Also write OUT_report.html, with the evidence for the result.
    """
    limit_threads(threads)
    with progress_bar() as progress:
        result = mpflow.reconstruct(
            scan,
            aux,
            output,
            contrast=contrast,
            aux_contrast=aux_contrast,
            recipe=recipe,
            settings=changes,
            seed=seed,
            samples=samples,
            layout=layout,
            report=report,
            device=device,
            progress=progress,
        )
    print(f"Scan: {scan_sentence(result.inferred)}")
    if "registration" in result.inferred:
        print(f"Guide: {guide_sentence(result.inferred['registration'])}")
    for note in result.inferred.get("notes", ()):
        print(f"Note: {note}.")
    print(
        f"Result: {output}, {' × '.join(map(str, result.data.shape))} voxels. Its misfit, the "
        f"difference from the scan, is {result.misfit:.2f} times the noise."
    )
