"""Other people's denoisers and physics as components, for use from Python.

Pass one in `settings`, as in `reconstruct(scan, settings={"prior": DenoiserPrior(denoiser)})`.
"""

from mpflow.adapters.denoiser import DenoiserPrior
from mpflow.adapters.physics import DeepinvPhysics

__all__ = ["DeepinvPhysics", "DenoiserPrior"]
