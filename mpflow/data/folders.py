"""The two kinds of training folder: BIDS datasets, and folders of label maps."""

from pathlib import Path

from mpflow.data.bids import find_visits


def label_maps(folder: Path) -> dict[str, Path]:
    """By name, the images in a folder that has no subjects' folders."""
    if any(path.is_dir() for path in folder.glob("sub-*")):
        return {}
    paths = sorted([*folder.glob("*.nii"), *folder.glob("*.nii.gz")])
    return {path.name.removesuffix(".gz").removesuffix(".nii"): path for path in paths}


def dataset_files(folder: Path) -> list[Path]:
    """The images of a BIDS dataset, or of a folder of label maps."""
    if maps := label_maps(folder):
        return list(maps.values())
    return [
        path for visit in find_visits(folder) for paths in visit.scans.values() for path in paths
    ]
