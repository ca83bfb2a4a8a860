"""A whole run on a phantom, with nothing to download."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from mpflow.data.phantom import head_phantom
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.job import reconstruct
from mpflow.pipeline.simulate import simulate
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.write import write_image

_FILES = ("measurement", "interpolation", "unguided", "guided", "truth", "aux")


def _figure(volumes: dict[str, np.ndarray], psnr: dict[str, float], peak: float) -> Figure:
    figure = Figure((13, 3.5), 120, layout="constrained", facecolor="black")
    for axes, (name, volume) in zip(figure.subplots(1, len(volumes)), volumes.items(), strict=True):
        middle = volume[..., volume.shape[2] // 2].T
        axes.imshow(middle, "gray", vmin=0, vmax=peak, origin="lower", interpolation="nearest")
        axes.set_title(f"{name}, {psnr[name]:.1f} dB" if name in psnr else name, color="white")
        axes.set_axis_off()
    return figure


@explaining_failures
def demo(output: str | Path, *, device: str | torch.device | None = None) -> dict[str, float]:
    """Write a phantom's T2 at 4 mm, its reconstructions and demo.png. Returns their PSNRs."""
    paths = [Path(output) / name for name in (*(f"{n}.nii.gz" for n in _FILES), "demo.png")]
    check_outputs(paths)
    head = head_phantom((176, 208, 12))
    truth, aux = head["t2"], head["t1"]
    made = simulate(truth, recipe="demo")
    scan, operator = made.scan, made.operator
    results = {
        "interpolation": operator.interpolate(torch.from_numpy(scan.data)).numpy(),
        "unguided": reconstruct(scan, device=device).data,
        "guided": reconstruct(scan, aux, device=device).data,
    }
    peak = float(truth.data.max())
    errors = {name: np.mean((data - truth.data)[head.brain] ** 2) for name, data in results.items()}
    psnr = {name: float(10 * np.log10(peak**2 / error)) for name, error in errors.items()}
    volumes = {"measurement": scan.data, **results, "truth": truth.data}
    with atomic(*paths) as [*drafts, picture]:
        for draft, volume in zip(drafts, [*volumes.values(), aux.data], strict=True):
            write_image(draft, volume, scan.affine if volume is scan.data else truth.affine)  # type: ignore[arg-type]
        _figure(volumes, psnr, peak).savefig(picture)
    return psnr
