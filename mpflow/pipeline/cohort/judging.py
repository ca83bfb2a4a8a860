"""From a visit's result to an outcome for each of its scans."""

import attrs

from mpflow.pipeline.cohort.derivatives import Derivatives
from mpflow.pipeline.cohort.outcome import Outcome
from mpflow.pipeline.report.verdict import visit_warnings
from mpflow.pipeline.visit.choice import Choice
from mpflow.pipeline.visit.result import VisitResult
from mpflow.pipeline.visit.series import Series
from mpflow.pipeline.visit.summary import guides_used


def sources(result: VisitResult, names: list[str], folders: Derivatives) -> list[str]:
    """The dataset's files behind these names of series, or of contrasts that were made."""
    made = result.record["contrasts"]
    files = {one.name: folders.source_name(one.files[0]) for one in result.series}
    stacks = (made[name]["stacks"] if name in made else [name] for name in names)
    return [files[stack] for group in stacks for stack in group]


def _warnings(result: VisitResult, label: str, choice: Choice) -> list[str]:
    """Those of one contrast. To have no guide is no cause for doubt if none was wanted."""
    inputs = [one for one in result.record["inputs"] if one["contrast"] == label]
    part = {"inputs": inputs, "contrasts": {label: result.record["contrasts"][label]}}
    found = [warning.removeprefix(f"{label}: ") for warning in visit_warnings(part)]
    return [w for w in found if choice.aux_contrast != "none" or "could guide it" not in w]


def _unused(series: Series, scan: str, result: VisitResult, choice: Choice) -> Outcome:
    made = result.record["contrasts"]
    if cause := series.left_out:
        unreadable = not series.voxel
        needed = choice.makes(str(series.label)) and series.label not in made
        failed = (unreadable or needed) and "localiser" not in cause
        return Outcome("failed" if failed else "skipped", scan, notes=(cause,))
    if series.label in made:
        cause = f"its contrast is made from {made[series.label]['stacks'][0]} alone"
    elif any(series.name in guides_used(contrast) for contrast in made.values()):
        cause = "it only guides, as --contrast does not name its contrast"
    else:
        cause = "--contrast does not name its contrast"
    return Outcome("skipped", scan, notes=(cause,))


def _outcome(series: Series, result: VisitResult, folders: Derivatives, choice: Choice) -> Outcome:
    [path], label = series.files, str(series.label)
    scan, contrast = folders.source_name(path), result.record["contrasts"].get(label)
    if series.left_out or not contrast or series.name not in contrast["stacks"]:
        return _unused(series, scan, result, choice)
    warnings = _warnings(result, label, choice)
    notes = ["it is sharp already, so it is only resampled"] if contrast["resampled"] else []
    if others := [name for name in contrast["stacks"] if name != series.name]:
        notes.append(f"it is joined with {' and '.join(others)}")
    outcome = Outcome(
        "planned" if not result.volumes else "doubtful" if warnings else "done",
        scan,
        ", ".join(sources(result, guides_used(contrast), folders)) or None,
        (*warnings, *notes),
        folders.result_name(path.parent, f"{label}.nii.gz"),
    )
    if inferred := contrast.get("inferred"):
        noise = inferred["noise"] / inferred["scale"]
        return attrs.evolve(outcome, misfit=contrast["misfit"], noise=noise)
    return outcome


def judge(result: VisitResult, folders: Derivatives, choice: Choice) -> list[Outcome]:
    return [_outcome(series, result, folders, choice) for series in result.series]
