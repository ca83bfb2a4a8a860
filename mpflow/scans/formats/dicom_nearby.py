"""The rest of a series. Exports fill each folder up to a quota, so a series can span several."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import attrs
import numpy as np

from mpflow.scans.formats.dicom_folders import Identity, entries_of, read_identity
from mpflow.scans.formats.dicom_frames import Stray, read_headers
from mpflow.scans.formats.dicom_groups import Frames, alike, group_frames, places
from mpflow.scans.formats.dicom_header import DAMAGED
from mpflow.scans.formats.dicom_volume import Volume
from mpflow.scans.limits import MAX_FILES

_DEPTH = 3  # Exports nest no deeper than this below a study's folder.
_SAMPLES = 4  # files that tell whether a folder holds anything of the study
_OFF_GRID = 0.1  # of a step between slices; headers round positions


def _same_study(own: Identity, other: Identity) -> bool:
    same = other.series == own.series or (own.study and other.study == own.study)
    return bool(same and other.series and other.patient == own.patient)


def _same_series(own: Identity, other: Identity) -> bool:
    return (other.series == own.series or other.number == own.number) and _same_study(own, other)


class _Search:
    """Looks around a folder for files of some series, and opens at most `MAX_FILES` paths."""

    def __init__(self, wanted: list[Identity]):
        self.wanted = wanted
        self.budget = MAX_FILES
        self.met_study = False

    def _identity(self, file: Path) -> Identity:
        self.budget -= 1
        with suppress(OSError):
            if self.budget > 0:
                return read_identity(file)
        return Identity()

    def _entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        self.budget -= 1
        with suppress(OSError):  # The user did not ask for this folder.
            if self.budget > 0:
                files, folders = entries_of(folder)
                return files, [path for path in folders if not path.name.startswith(".")]
        return [], []

    def _of_series(self, other: Identity) -> bool:
        return any(_same_series(own, other) for own in self.wanted)

    def _branch(self, top: Path, depth: int) -> list[Path]:
        """Files of the series in or below `top`, with the unreadable files beside them."""
        found: list[Path] = []
        waiting = [(top, depth)]
        while waiting:
            folder, depth = waiting.pop()
            files, below = self._entries(folder)
            samples = {*files[:: max(len(files) // _SAMPLES, 1)], *files[-1:]}
            known = [other for other in map(self._identity, samples) if other.series]
            if any(_same_study(own, other) for own in self.wanted for other in known):
                self.met_study = True
                every = {file: self._identity(file) for file in files}
                if any(map(self._of_series, every.values())):
                    found += [f for f, i in every.items() if not i.series or self._of_series(i)]
            elif known and not found:  # This branch of an archive is another study's.
                break
            waiting += [(path, depth - 1) for path in below if depth]
        return found

    def branches(self, folder: Path, nested: bool) -> Iterator[list[Path]]:
        """It climbs for as long as it meets the study, or no other folder at all."""
        if not nested:
            yield from (self._branch(below, _DEPTH) for below in self._entries(folder)[1])
        for depth, parent in enumerate(folder.parents[:_DEPTH], 1):
            self.met_study = False
            siblings = [path for path in self._entries(parent)[1] if path.resolve() != folder]
            yield self._branch(parent, 0)
            yield from (self._branch(path, depth) for path in siblings)
            if siblings and not self.met_study:
                return
            folder = parent


def _is_another_version(own: Frames, more: Frames) -> bool:
    """A continuation lacks some of the slices, and shares none but copies of the same files."""
    held, instances = places(own), {frame.identity.instance for frame in own}
    shared = (frame for frame in more if frame.place in held)
    return held <= places(more) or any(f.identity.instance not in instances for f in shared)


def _on_one_grid(frames: Frames) -> bool:
    """Whether the slices would be evenly spaced if none were missing."""
    positions = np.array(list(places(frames)))
    gaps = np.diff(positions[np.argsort(positions @ frames[0].normal)], axis=0)
    step = min(gaps, key=np.linalg.norm)
    astray = gaps - np.outer(np.round(gaps @ step / (step @ step)), step)
    return bool(np.abs(astray).max() < _OFF_GRID * np.linalg.norm(step))


def _extended(volume: Volume, branches: list[tuple[Frames, list[Stray]]]) -> Volume:
    first, own, strays = volume.first, volume.frames, list(volume.strays)
    parts, seen = [], set()
    for found, broken in branches:
        frames = [frame for frame in found if _same_series(first.identity, frame.identity)]
        more = [frame for frame in frames if alike(frame, first)]
        seen |= places(more)
        if more and not _is_another_version(own, more):
            parts.append(more)
            strays += broken
        elif not frames:
            strays += [stray for stray in broken if stray.cause == DAMAGED]
    if any(places(part) - places(own) for part in parts):
        if not _on_one_grid([*own, *chain(*parts)]):
            parts = [part for part in parts if _on_one_grid(own + part)]
        own = next(g for g in group_frames([*own, *chain(*parts)]) if first in g)
    notes = []
    if added := len(own) - len(volume.frames):
        notes.append(f"{added} of its {len(own)} slices were found in nearby folders")
    if seen - places(own):
        notes.append("a nearby folder holds another version of this series, with other slices")
    return Volume(own, volume.others, strays, tuple(notes))


def with_nearby_slices(volumes: list[Volume], folder: Path, nested: bool) -> list[Volume]:
    """The volumes with their slices from nearby folders.

    `folder` has been read already, and so have its subfolders if `nested` is set.
    """
    search = _Search([volume.first.identity for volume in volumes])
    branches = [read_headers(files) for files in search.branches(folder.resolve(), nested) if files]
    extended = [_extended(volume, branches) for volume in volumes]
    if search.budget > 0:
        return extended
    note = "there are too many nearby files to search them all for more of its slices"
    return [attrs.evolve(volume, notes=(*volume.notes, note)) for volume in extended]
