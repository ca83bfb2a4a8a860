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
    scans: list[Path],
    /,
    *,
    output: Output,
    aux: Annotated[tuple[Path, ...], Parameter(negative=())] = (),
    contrast: str | None = None,
    aux_contrast: Annotated[tuple[str, ...], Parameter(negative=())] = (),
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
    scans
        An image (NIfTI, MGZ, a DICOM folder) or k-space (fastMRI, ISMRMRD, .cfl, .npy).
        Several images of one contrast are joined, on the grid of the first.
    output
        The result, a .nii.gz or .nii file.
    aux
        A guide: a sharper image of the same head, on any grid. May be repeated.
    contrast
        The scan's contrast: t1, t2, flair or any. By default from a BIDS file name, or else any.
    aux_contrast
        The guide's contrast, likewise. Give it once for all guides, or once for each.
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
            scans,
            aux,
            output,
            contrast=contrast,
            aux_contrast=",".join(aux_contrast) or None,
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
    for path, found in zip(aux, result.inferred.get("guides", ()), strict=True):
        print(f"Guide {path.name}: {guide_sentence(found)} Its contrast is {found['contrast']}.")
    for note in result.inferred.get("notes", ()):
        print(f"Note: {note}.")
    print(
        f"Result: {output}, {' × '.join(map(str, result.data.shape))} voxels. Its misfit, the "
        f"difference from the scan, is {result.misfit:.2f} times the noise."
    )
