"""The report: one self-contained HTML page."""

from pathlib import Path

from mpflow.pipeline.reconstruct.case import Case
from mpflow.pipeline.reconstruct.provenance import provenance
from mpflow.pipeline.reconstruct.result import Reconstruction
from mpflow.protocols import Progress, silent
from mpflow.text import describe


def render_page(
    result: Reconstruction, case: Case, sources: list[str], progress: Progress = silent
) -> str:
    import jinja2

    from mpflow.pipeline.report.evidence import gather
    from mpflow.pipeline.report.pictures import plane_pictures, residual_histogram

    evidence = gather(result, case, progress)
    loader = jinja2.PackageLoader(__package__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    return template.render(
        names=[Path(source).name for source in sources],  # folders can name a patient
        planes=plane_pictures(evidence.panels, result.affine),
        panels=evidence.panels,
        histogram=residual_histogram(evidence.residuals),
        misfit=result.misfit,
        inferred=result.inferred,
        record=provenance(result.plan),
        describe=describe,
    )
