"""The files of a saved result, and which of them an earlier run left."""

import json
from collections.abc import Iterable
from pathlib import Path

from mpflow.recipe import Recipe
from mpflow.scans.atomic import check_outputs
from mpflow.scans.write import companion


def sidecar_path(output: Path) -> Path:
    return companion(output, ".mpflow.json")


def std_path(output: Path) -> Path:
    return companion(output, "_std.nii.gz")


def report_path(output: Path) -> Path:
    return companion(output, "_report.html")


def is_report(path: Path) -> bool:
    """Whether mpflow wrote this page, as the start of the file tells."""
    try:
        with path.open("rb") as file:
            return b"<title>mpflow report" in file.read(1024)
    except OSError:
        return False


def _wrote_std(output: Path) -> bool:
    try:
        drew_several = json.loads(sidecar_path(output).read_bytes())["recipe"]["samples"] > 1
        return drew_several and not sidecar_path(std_path(output)).exists()
    except (OSError, ValueError, LookupError, TypeError):
        return False


def earlier_companions(output: Path) -> list[Path]:
    """The std map and report of an earlier run. A user's own file of such a name is not listed."""
    ours = {
        std_path(output): _wrote_std(output),
        report_path(output): is_report(report_path(output)),
    }
    return [path for path, written in ours.items() if written]


def check_result_files(
    output: Path, recipe: Recipe, further: Iterable[Path], inputs: Iterable[object]
) -> None:
    """Refuse to replace or remove an input. A sidecar that is replayed may be replaced."""
    std = [std_path(output)] if recipe.samples > 1 else []
    touched = [output, sidecar_path(output), *std, *further, *earlier_companions(output)]
    check_outputs(touched, [*inputs, *recipe.files()])
