"""The report: one self-contained HTML page."""

from pathlib import Path

from mpflow.pipeline.provenance import provenance
from mpflow.pipeline.result import Reconstruction
from mpflow.protocols import Progress, silent
from mpflow.text import describe


def render_page(result: Reconstruction, progress: Progress = silent) -> str:
    import jinja2

    from mpflow.pipeline.page.evidence import gather
    from mpflow.pipeline.page.pictures import plane_pictures, residual_histogram

    evidence = gather(result, progress)
    loader = jinja2.PackageLoader(__name__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    return template.render(
        names=[Path(source).name for source in result.case.sources],  # folders can name a patient
        planes=plane_pictures(evidence.panels, result.affine),
        panels=evidence.panels,
        histogram=residual_histogram(evidence.residuals),
        misfit=result.misfit,
        inferred=result.inferred,
        record=provenance(result.recipe, result.case.operator_name),
        describe=describe,
    )
