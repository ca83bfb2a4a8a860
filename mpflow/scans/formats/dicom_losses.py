"""Whether a file that cannot be read was a slice of a given volume.

A gap shows when an inner slice is lost, but nothing would show the loss of the first or last.
"""

import re
from pathlib import Path

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_frames import NO_IMAGE, Stray
from mpflow.scans.formats.dicom_groups import Frames, alike


def _pattern(file: Path) -> str:
    return re.sub(r"[0-9a-f]+", "#", file.name.lower())


def _named_like_a_slice(file: Path, frames: Frames) -> bool:
    """Whether its name follows the pattern of theirs, and sorts next to one of them."""
    own = {frame.file for frame in frames if frame.file.parent == file.parent}
    if _pattern(file) not in map(_pattern, own):
        return False
    names = sorted(file.parent.iterdir(), key=lambda path: (len(path.name), path.name))
    index = names.index(file)
    return not own.isdisjoint(names[max(index - 1, 0) : index + 2])


def is_copy(stray: Stray, frames: Frames) -> bool:
    """An anonymiser may give every file the same UID, which then does not mark a copy."""
    instances = {frame.identity.instance for frame in frames} - {None}
    return stray.identity.instance in instances and len(instances) == len({f.file for f in frames})


def was_slice(stray: Stray, frames: Frames) -> bool:
    first, identity = frames[0], stray.identity
    storage_classes = None, first.identity.storage_class
    if stray.cause == NO_IMAGE or identity.storage_class not in storage_classes:
        return False
    if stray.frames and not any(alike(first, frame) for frame in stray.frames):
        return False
    if stray.size and (stray.size, stray.types) != (first.size, first.acquisition.types):
        return False
    if identity.series is None:
        return _named_like_a_slice(stray.file, frames)
    uids = {frame.identity.series for frame in frames}
    uid_per_slice = len(uids) > 1 and identity.number in (0, first.identity.number)
    return identity.series in uids or uid_per_slice


def check_losses(frames: Frames, strays: list[Stray]) -> tuple[str, ...]:
    """Refuses a volume that lost a slice. Returns a note on the files of no known series."""
    unknown = []
    for stray in strays:
        if was_slice(stray, frames) and not is_copy(stray, frames):
            raise MpflowError(
                f"{stray.file}: {stray.cause}. It seems to be a slice of series "
                f"{frames[0].identity.number}; replace it, or remove it to do without"
            )
        if stray.identity.series is None and stray.cause != NO_IMAGE:
            unknown.append(stray.file.name)
    if not unknown:
        return ()
    more = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
    return (f"{unknown[0]}{more} could not be read, and did not seem to be part of the series",)
