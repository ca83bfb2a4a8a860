"""Solving a loaded case."""

import numpy as np

from mpflow.errors import MpflowError
from mpflow.numerics.device import release_memory
from mpflow.pipeline.reconstruct.case import Case
from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.pipeline.reconstruct.provenance import provenance
from mpflow.pipeline.reconstruct.result import Reconstruction
from mpflow.protocols import Progress, silent
from mpflow.solver.solve import solve


def run_case(case: Case, plan: Plan, progress: Progress = silent) -> Reconstruction:
    """Several plans can share one case."""
    problem, out = case.problem, case.output
    origin = provenance(plan)  # now, as the weights may change before the result is saved
    release_memory()
    x, std = solve(problem, plan.method, progress)
    release_memory()
    if not x.sum().isfinite():
        raise MpflowError("the sampler diverged; its step size or guidance weight is too large")
    if std is not None and not std.any():
        raise MpflowError("this recipe gives the same image at every draw; use --recipe draw")
    phased = None
    if problem.has_phase(x):
        turn = 1 + 0j if out.phase is None else out.phase
        phased = out.in_scan_units((x + out.offset / out.scale) * turn)
        data = np.abs(phased)
    else:
        data = out.in_scan_units(x)
        if problem.measurement.real.min() >= 0:  # it was a magnitude image
            data.clip(min=0, out=data)
        data += np.float32(out.offset)
    spread = None if std is None else out.in_scan_units(std)
    if out.support is not None:
        for volume in (data, spread, phased):
            if volume is not None:
                volume *= out.support
    facts = out.affine, out.forms, problem.misfit(x), case.inferred, plan, origin, out.extras
    return Reconstruction(data, spread, phased, *facts)
