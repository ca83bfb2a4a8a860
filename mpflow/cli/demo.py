"""`mpflow demo`."""

from pathlib import Path

import mpflow
from mpflow.cli.console import print_table
from mpflow.cli.options import Device, Output, Threads
from mpflow.threads import limit_threads


def demo(
    *, output: Output = Path("mpflow-demo"), device: Device = None, threads: Threads = None
) -> None:
    """Degrade a head phantom and reconstruct it, with and without a guide.

    Parameters
    ----------
    output
        A folder for the NIfTI files and demo.png.
    """
    limit_threads(threads)
    print_table(["image", "PSNR (dB)"], mpflow.demo(output, device=device).items())
    print(f"Look at {output / 'demo.png'}")
