"""The page of a visit. Nothing is solved for it, and its inputs are sampled only where shown."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mpflow.pipeline.report import facts
from mpflow.pipeline.report.facts import Fact, Row
from mpflow.pipeline.report.panels import Panel, placed, tissue_limits
from mpflow.pipeline.report.pictures import grey_limits
from mpflow.pipeline.report.render import render
from mpflow.pipeline.report.slices import cuts_through
from mpflow.pipeline.report.verdict import Record, guides_of, misfit_limit, visit_warnings
from mpflow.pipeline.visit.result import VisitResult
from mpflow.pipeline.visit.series import Series
from mpflow.pipeline.visit.summary import how_made
from mpflow.text import guide_sentence, sizes_text

_SHARES = 0.3, 0.55, 0.8  # of the head, behind each slice; a real visit's page takes 1 MB for each


def _found_of_stacks(contrast: Record) -> dict[str, Record]:
    """Empty for a contrast that was only resampled."""
    found = (
        contrast["inferred"].get("stacks", [contrast["inferred"]]) if "inferred" in contrast else []
    )
    return dict(zip(contrast["stacks"], found, strict=False))


def _voxels(sizes: Iterable[float]) -> str:
    return f"{sizes_text(sizes)} mm"


def _rows(
    result: VisitResult, series: Mapping[str, Series], aux: Sequence[Series]
) -> Iterator[Row]:
    for entry in result.record["inputs"]:
        name, label = entry["name"], entry["contrast"]
        row = {"Input": Fact(name), "Contrast": Fact(label or "not known")}
        if entry["voxel_mm"]:
            row["Voxel size"] = Fact(_voxels(entry["voxel_mm"]))
        contrast = result.record["contrasts"].get(label, {"stacks": ()})
        if entry["left_out"]:
            yield row | {"Use": Fact("left out", entry["left_out"])}
        elif name not in contrast["stacks"]:
            why = "a sharp scan stands for its contrast" if contrast["stacks"] else "not asked for"
            yield row | {"Use": Fact("at most a guide", why)}
        else:
            reference = "the reference" * (name == result.record["reference"])
            row["Motion"] = facts.motion_fact(entry["transform"], result.volumes[label])
            if found := _found_of_stacks(contrast).get(name):
                row |= facts.measurement_facts(contrast, found, series[name].image)
            yield row | {"Use": Fact("stack" if found else "resampled", reference)}
    for one in aux:
        yield {
            "Input": Fact(one.name),
            "Contrast": Fact(str(one.label)),
            "Voxel size": Fact(_voxels(one.voxel)),
            "Use": Fact("guide only"),
        }


def _panels(
    label: str, result: VisitResult, series: Mapping[str, Series], aux: Mapping[str, Series]
) -> Iterator[Panel]:
    contrast, volume = result.record["contrasts"][label], result.volumes[label]
    inferred, stacks = contrast.get("inferred", {}), _found_of_stacks(contrast)
    limits = tissue_limits(inferred) if inferred else grey_limits(volume)
    yield Panel(f"Result: {label}", f"Voxels of {_voxels(volume.spacing)}.", volume, limits)
    for name in contrast["stacks"]:
        own = tissue_limits(inferred, stacks[name]) if stacks else limits
        legend = f"Measured in voxels of {_voxels(series[name].voxel)}."
        yield Panel(f"Stack: {name}", legend, series[name].placed, own)
    for name, found in zip(contrast["guides"], guides_of(inferred), strict=True):
        image = result.volumes.get(name) or (series[name].placed if name in series else None)
        if name in aux:
            image = placed(aux[name].image, found["transform"])
        if found["used"] and image:
            legend = guide_sentence(found)
            yield Panel(f"Guide: {name}", legend[0].upper() + legend[1:], image)


def _without_folders(text: str, series: Sequence[Series]) -> str:
    """A reader's reason may name a file in full, and a folder can name a patient."""
    folders = {str(folder) for one in series for file in one.files for folder in file.parents}
    for folder in sorted(folders - {".", os.sep}, key=len, reverse=True):
        text = text.replace(folder + os.sep, "")
    return text


def render_visit_page(result: VisitResult, aux: Sequence[Series] = ()) -> str:
    """`aux` are the images that only guided, which a result does not hold."""
    record, everything = result.record, [*result.series, *aux]
    series = {one.name: one for one in result.series if not one.left_out}
    contrasts = [
        {
            "label": label,
            "made": how_made(contrast),
            "misfit": contrast.get("misfit"),
            "misfit_limit": misfit_limit(contrast.get("inferred", {})),
            "panels": list(_panels(label, result, series, {one.name: one for one in aux})),
        }
        for label, contrast in record["contrasts"].items()
    ]
    rows = [
        {**row, "Use": Fact(row["Use"].value, _without_folders(row["Use"].origin, everything))}
        for row in _rows(result, series, aux)
    ]
    first = next(iter(result.volumes.values()))
    return render(
        "visit.html",
        rows,
        name=f"a visit of {', '.join(record['contrasts'])}",
        warnings=[_without_folders(warning, everything) for warning in visit_warnings(record)],
        record=record,
        result=first,
        planes=cuts_through(first, _SHARES),
        contrasts=contrasts,
    )
