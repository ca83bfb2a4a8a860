"""The output folder, as a BIDS derivative dataset."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs

from mpflow.data.bids import entities
from mpflow.errors import MpflowError
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.contrasts import bids_suffix
from mpflow.scans.formats.sidecar import sidecar_files

_IGNORED = ("*.mpflow.json", "*_std.nii.gz", "logs", "summary.html", "summary.tsv")
_README = """Sharpened scans, made by `mpflow cohort`. They are for research, not for diagnosis.

Start with summary.html, which lists failed and doubtful scans first. The .mpflow.json file beside
each image holds its recipe. logs/ records what is done, so that the same command can resume.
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

    def image(self, scan: Path) -> Path:
        """sub-01_run-2_T2w.nii becomes sub-01_run-2_desc-mpflow_T2w.nii.gz."""
        pairs = entities(scan)
        pairs["desc"] = pairs.pop("desc", "") + "mpflow"
        stem = "_".join("-".join(filter(None, pair)) for pair in pairs.items())
        folder = self.root / scan.parent.relative_to(self.dataset)
        return folder / f"{stem}_{bids_suffix(scan)}.nii.gz"

    def log(self, source: Path, ending: str = "") -> Path:
        """The place under logs/ of a dataset's file or folder."""
        return self.root / "logs" / (self.source_name(source) + ending)

    def sidecar(self, scan: Path, aux: Path | None) -> str:
        stated = {
            k: v for file in sidecar_files(scan) for k, v in json.loads(file.read_bytes()).items()
        }
        return _json(
            {
                "Description": "Sharpened by mpflow. For research, not for diagnosis.",
                "Sources": [f"bids:raw:{self.source_name(path)}" for path in (scan, aux) if path],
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

    def create(self) -> None:
        description = self.root / "dataset_description.json"
        if self.dataset in (self.root, self.root / "logs"):
            raise MpflowError(
                f"{self.root}: it is the input; try {self.dataset}/derivatives/mpflow"
            )
        check_outputs([description])
        self._check_owner(description)
        fields = {
            "Name": "mpflow reconstructions",
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "mpflow", "Version": version("mpflow-mri")}],
            "DatasetLinks": {"raw": self.dataset.as_uri()},
        }
        texts = {
            description: _json(fields),
            self.root / ".bidsignore": "\n".join(_IGNORED) + "\n",
            self.root / "README": _README,
        }
        absent = {
            path: text for path, text in texts.items() if not path.exists()
        }  # users add to them
        with atomic(*absent) as drafts:
            for draft, text in zip(drafts, absent.values(), strict=True):
                draft.write_text(text, encoding="utf-8")
