"""The output folder, as a BIDS derivative dataset."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs

from mpflow.errors import MpflowError
from mpflow.pipeline.visit.result import RECORD, REPORT
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.formats.sidecar import sidecar_files

PICTURE = "picture.png"
_IGNORED = (
    *("*.mpflow.json", "*_std.nii.gz", "*_xfm.tfm", f"*_{REPORT}", f"*_{PICTURE}"),
    *("logs", "summary.html", "summary.tsv"),
)
_README = """Sharpened scans, made by `mpflow cohort`. They are for research, not for diagnosis.

Start with summary.html, which lists failed and doubtful visits first and links to their reports.
The .mpflow.json file of each visit holds its recipe. logs/ records what is done, so that the same
command can resume.
"""


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, indent=2) + "\n"


@attrs.frozen
class Derivatives:
    """Both folders are absolute, since workers may start elsewhere."""

    dataset: Path
    root: Path

    def source_name(self, path: Path) -> str:
        return path.relative_to(self.dataset).as_posix()

    def result_name(self, anat: Path, name: str) -> str:
        """The place in the output of the file that `mpflow visit` gives this name.

        "T2w.nii.gz" becomes sub-01/anat/sub-01_space-visit_desc-mpflow_T2w.nii.gz. Without
        "space-visit", that is the name of a result of release 0.1.0, which is thus never replaced.
        """
        folder = anat.relative_to(self.dataset)
        prefix = "_".join(folder.parts[:-1])
        if name.endswith(".tfm"):
            own = f"{Path(name).stem}_to-visit_xfm.tfm"
        elif name in (RECORD, REPORT, PICTURE):
            own = f"{prefix}_{name}"
        else:
            own = re.sub(r"(ce-[^_]+_)?", r"\1space-visit_desc-mpflow_", name, count=1)
            own = f"{prefix}_{own}"
        return (folder / own).as_posix()

    def path(self, anat: Path, name: str) -> Path:
        return self.root / self.result_name(anat, name)

    def log(self, anat: Path) -> Path:
        return self.root / "logs" / f"{self.source_name(anat)}.json"

    def record(self, anat: Path) -> dict[str, Any]:
        """What an earlier run recorded of this visit, if anything."""
        try:
            return dict(json.loads(self.path(anat, RECORD).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def labels_made(self, anat: Path) -> list[str]:
        """The contrasts of this visit that the output holds, such as "T2w"."""
        labels = self.record(anat).get("contrasts", ())
        return [label for label in labels if self.path(anat, f"{label}.nii.gz").exists()]

    def sidecar(self, sources: list[str], reference: str) -> str:
        """The first of the sources is the image's first stack."""
        files = sidecar_files(self.dataset / sources[0])
        stated = {k: v for file in files for k, v in json.loads(file.read_bytes()).items()}
        return _json(
            {
                "Description": "Sharpened by mpflow. For research, not for diagnosis.",
                "Sources": [f"bids:raw:{name}" for name in sources],
                "SpatialReference": f"bids:raw:{reference}",
                "SkullStripped": stated.get("SkullStripped") is True,
            }
        )

    def _check_owner(self, description: Path) -> None:
        """Another dataset's description and summary must not be written over."""
        if not description.exists():
            if any(self.root.glob("sub-*")) and not (self.root / "logs").is_dir():
                raise MpflowError(f"{self.root}: it holds other scans; choose a new folder")
            return
        try:
            ours = json.loads(description.read_bytes())["GeneratedBy"][0]["Name"] == "mpflow"
        except (OSError, ValueError, LookupError, TypeError):
            ours = False
        if not ours:
            raise MpflowError(f"{self.root}: it holds another dataset; choose a new folder")

    def check(self) -> None:
        description = self.root / "dataset_description.json"
        if self.dataset in (self.root, self.root / "logs"):
            raise MpflowError(
                f"{self.root}: it is the input; try {self.dataset}/derivatives/mpflow"
            )
        check_outputs([description])
        self._check_owner(description)

    def create(self) -> None:
        fields = {
            "Name": "mpflow reconstructions",
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "mpflow", "Version": version("mpflow-mri")}],
            "DatasetLinks": {"raw": self.dataset.as_uri()},
        }
        texts = {
            self.root / "dataset_description.json": _json(fields),
            self.root / "README": _README,
        }
        # Users add to these files, so what is there stays.
        texts = {path: text for path, text in texts.items() if not path.exists()}
        ignore = self.root / ".bidsignore"
        lines = ignore.read_text("utf-8", "surrogateescape").splitlines() if ignore.exists() else []
        if missing := [pattern for pattern in _IGNORED if pattern not in lines]:
            texts[ignore] = "\n".join([*lines, *missing]) + "\n"
        with atomic(*texts) as drafts:
            for draft, text in zip(drafts, texts.values(), strict=True):
                draft.write_text(text, "utf-8", "surrogateescape")
