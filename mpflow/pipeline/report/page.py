"""The page of one reconstruction."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from mpflow.pipeline.reconstruct.case import Case
from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.pipeline.reconstruct.provenance import file_hashes
from mpflow.pipeline.reconstruct.result import Reconstruction
from mpflow.pipeline.report import facts
from mpflow.pipeline.report.evidence import gather
from mpflow.pipeline.report.facts import Fact, Row
from mpflow.pipeline.report.fit import fit_of
from mpflow.pipeline.report.pictures import residual_histogram
from mpflow.pipeline.report.render import render
from mpflow.pipeline.report.slices import cuts_through
from mpflow.pipeline.report.subject import Subject, name_of
from mpflow.pipeline.report.verdict import misfit_limit, uncorrected_flaws, warnings_of
from mpflow.protocols import Progress, silent
from mpflow.scans.types import Image, Scan
from mpflow.text import guide_sentence, scan_sentence

_SHARES = np.linspace(0.08, 0.92, 7).tolist()  # of the head, behind each slice that is shown


def _rows(subject: Subject) -> Iterator[Row]:
    inferred, result = subject.inferred, subject.on_grid(subject.data)

    def common(scan: Scan, contrast: str, transform: list | None) -> Row:
        return {
            "Input": Fact(name_of(scan)),
            "Contrast": facts.contrast_fact(contrast, scan),
            "Voxel size": facts.voxel_fact(scan),
            **({"Motion": facts.motion_fact(transform, result)} if transform else {}),
        }

    for scan, found in subject.found_of_scans:
        yield {
            **common(scan, inferred["contrast"], found.get("transform")),
            **facts.measurement_facts(subject.record, found, scan),
            "Use": Fact("stack", found.get("summary", "")) if "gain" in found else Fact("scan"),
        }
    for guide, found in subject.found_of_guides:
        yield {
            **common(guide, found.get("contrast", inferred["aux_contrast"]), None),
            "Motion": facts.guide_motion_fact(found),
            "Use": Fact("guide", guide_sentence(found)),
        }


def page_of(subject: Subject, plan: Plan | None, progress: Progress) -> str:
    """There is no plan where the weights that made the result are gone. Nothing is solved then."""
    record, result = subject.record, subject.on_grid(subject.data)
    scans = [scan for scan, _ in subject.found_of_scans]
    warnings = [*warnings_of(record), *uncorrected_flaws(record, subject.case.inferred)]
    return render(
        "report.html",
        list(_rows(subject)),
        name=" and ".join(map(name_of, scans)),
        guides=[name_of(guide) for guide in subject.used_guides],
        warnings=[warning[0].upper() + warning[1:] for warning in warnings],
        record=record,
        misfit_limit=misfit_limit(subject.inferred),
        scan_sentence=scan_sentence(subject.inferred),
        result=result,
        planes=cuts_through(result, _SHARES),
        panels=gather(subject, plan, progress),
        histogram=residual_histogram(subject.fit.numbers),
        phase_fitted=subject.fit.phased,
        weights_gone=plan is None,
        other_weights=plan and not file_hashes(plan.recipe).items() <= record["sha256"].items(),
    )


def render_page(
    result: Reconstruction,
    case: Case,
    scan: Scan,
    guides: Sequence[Image],
    progress: Progress = silent,
) -> str:
    """From what the result's files will hold, so that `report` makes the same page later."""
    stored = result.data, result.std, json.loads(json.dumps(result.record))
    subject = Subject(*stored, scan, guides, case, fit_of(result.data, case))
    return page_of(subject, result.plan, progress)
