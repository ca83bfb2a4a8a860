"""`mpflow simulate`."""

from pathlib import Path

import mpflow
from mpflow.cli.options import Changes, Output, Seed


def simulate(
    image: Path,
    /,
    *,
    output: Output,
    recipe: str = "thick5",
    changes: Changes = (),
    noise: float = 0.01,
    rician: bool = False,
    seed: Seed = None,
) -> None:
    """Degrade a sharp image, to try a method where the truth is known.

    Parameters
    ----------
    image
        A sharp image.
    output
        A .nii.gz or .nii file for an image, or a fastMRI .h5 file for k-space.
    recipe
        A recipe with an operator: thick5, sr4, sr8, kspace4, kspace8, deblur, or a file.
    noise
        The noise's standard deviation, as a share of bright tissue.
    rician
        Give an image the noise of a magnitude, in place of Gaussian noise.
    """
    made = mpflow.simulate(
        image, output, recipe=recipe, settings=changes, noise=noise, rician=rician, seed=seed
    )
    rate = f", acceleration {made.acceleration:.3g}" if made.acceleration else ""
    print(f"{output}: shape {made.scan.data.shape}, noise {made.noise:.4g}{rate}")
