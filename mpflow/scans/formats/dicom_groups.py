"""Which frames make up one volume."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache
from itertools import chain
from math import isclose
from pathlib import Path
from typing import TypeVar

import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_frames import Frame
from mpflow.scans.formats.dicom_pixels import read_pixels
from mpflow.scans.formats.stack import stack

T = TypeVar("T")
Frames = list[Frame]

_SAME_ECHO = 0.05  # Scanners adjust the echo time slightly between the passes of one scan.
_SAME_STEP = 1e-3  # mm from pixel to pixel; headers round their direction cosines


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def places(frames: Iterable[Frame]) -> set[tuple[float, ...]]:
    return {frame.place for frame in frames}


def _series_number(frames: Frames) -> Hashable:
    first = frames[0].identity
    return first.patient, first.study_time, first.number


def series_of(frames: Frames) -> Hashable:
    """What the volumes of one series share: its UID, or its number if each slice has a UID."""
    uids = {frame.identity.series for frame in frames}
    return (len(uids) == 1 and uids.pop()) or _series_number(frames)


def alike(a: Frame, b: Frame) -> bool:
    """Whether they could be slices of one volume."""
    one, other = a.acquisition, b.acquisition
    same = (a.size, one.kind, a.is_mr, a.is_grey) == (b.size, other.kind, b.is_mr, b.is_grey)
    same = same and isclose(one.echo, other.echo, rel_tol=_SAME_ECHO)
    return same and np.abs(a.steps - b.steps).max() < _SAME_STEP


def _by_likeness(frames: Frames) -> list[Frames]:
    """One series can hold several echoes, phase images and an embedded localiser."""
    groups: list[Frames] = []
    for frame in frames:
        if home := next((group for group in reversed(groups) if alike(group[0], frame)), None):
            home.append(frame)
        else:
            groups.append([frame])
    return groups


def _by_uid(frames: Frames) -> list[Frames]:
    """Frames with one series number, told apart by their series' UID where that has a meaning.

    Canon scanners and some anonymisers give each slice a UID, and archives may change it midway.
    """
    parts = group_by(frames, lambda frame: frame.identity.series)
    if len(parts) == 1 or all(len(places(part)) == 1 for part in parts):
        return [frames]
    if len({(frame.identity.study, frame.acquisition.repetition) for frame in frames}) == 1:
        with suppress(MpflowError):  # It is raised unless the slices form one even stack.
            stack([frame.position for frame in frames], frames[0].normal, "")
            return [frames]
    return parts


def _without_copies(frames: Frames) -> Frames:
    """A copy has its original's UID or instance number, its position and its pixels."""

    @cache
    def same_pixels(a: Path, b: Path) -> bool:
        try:
            return filecmp.cmp(a, b, False) or np.array_equal(read_pixels(a), read_pixels(b))
        except MpflowError:
            return False

    def key(frame: Frame) -> Hashable:
        label = frame.instance_number or frame.identity.instance
        return label, frame.index, frame.place, frame.slope, frame.intercept, frame.settings

    groups = group_by(frames, key)
    copies = {f for first, *rest in groups for f in rest if same_pixels(first.file, f.file)}
    return [frame for frame in frames if frame not in copies]


def _by_settings(frames: Frames) -> list[Frames]:
    """Split only to resolve repeated positions, as a setting may also vary between slices."""
    count = len(places(frames))
    if count < len(frames):
        keys = {frame: (*frame.settings, frame.file.parent) for frame in frames}
        for column in zip(*keys.values(), strict=True):
            parts = group_by(frames, dict(zip(frames, column, strict=True)).get)
            if len(parts) > 1 and all(len(places(part)) == count for part in parts):
                return list(chain.from_iterable(map(_by_settings, parts)))
    return [frames]


def group_frames(frames: Frames) -> list[Frames]:
    """The frames of each volume, or of each time series, in the order of the series numbers."""
    series = group_by(frames, lambda frame: frame.identity.series or frame.identity.number)
    groups = [list(chain(*parts)) for parts in group_by(series, _series_number)]
    for split in (_by_likeness, _by_uid):
        groups = list(chain.from_iterable(map(split, groups)))
    volumes = [volume for group in groups for volume in _by_settings(_without_copies(group))]
    return sorted(volumes, key=lambda volume: volume[0].identity.number)
