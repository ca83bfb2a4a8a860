"""Values from a DICOM header. Its text may identify a patient, so it never reaches a message."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from mpflow.errors import MpflowError

DAMAGED = "this DICOM file is truncated or damaged"


@contextmanager
def discreetly(file: Path) -> Iterator[None]:
    """pydicom's warnings and errors quote header values, so they are replaced."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MpflowError, MemoryError):
        raise
    except PermissionError:
        raise MpflowError(f"{file}: there is no permission to read it") from None
    except Exception:
        raise MpflowError(f"{file}: {DAMAGED}") from None


def is_deflated(header: Dataset) -> bool:
    return header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian


def _private(place: Dataset, creator: str, tag: int) -> Any:
    group, offset = tag >> 16, tag & 0xFF
    if creator in place.private_creators(group):
        tag = place.private_block(group, creator).get_tag(offset)
    elif (group, tag >> 8 & 0xFF) in place:  # Another vendor owns this block.
        return None
    return place[tag].value if tag in place else None


class Tags:
    """One frame's values. An enhanced file keeps a value with its frame, or shares it between
    frames, in a sequence that the standard calls a macro. A classic file has it at the top."""

    def __init__(self, header: Dataset, index: int):
        own = header.get("PerFrameFunctionalGroupsSequence")
        self.header = header
        self._groups = [own[index]] if own else []
        self._groups += header.get("SharedFunctionalGroupsSequence") or []
        own_tags = (g[tag] for g in self._groups for tag in list(g.keys()) if tag.is_private)
        inner = [item for element in own_tags if element.VR == "SQ" for item in element.value]
        self._private_places = [*inner, header]

    def get(self, key: str, macro: str | None = None) -> Any:
        """None if the value is absent or empty."""
        groups = self._groups if macro else []
        items = [item for group in groups for item in group.get(f"{macro}Sequence") or []]
        found = (place.get(key) for place in (*items, self.header))
        return next((value for value in found if value not in (None, "")), None)

    def number(self, key: str, macro: str | None = None) -> float:
        """The first of the numbers, or zero."""
        value = self.get(key, macro)
        return float((value[0] if isinstance(value, Sequence) and value else value) or 0)

    def private(self, creator: str, tag: int) -> Any:
        """A vendor's own value. `tag` is its usual place, for files that lost the `creator`.

        In enhanced files, vendors put these inside private sequences of each frame.
        """
        found = (_private(place, creator, tag) for place in self._private_places)
        return next((value for value in found if value not in (None, "", b"")), None)


def terms(value: Any) -> list[str]:
    """A text value as a list in capitals, however many parts it has and however it is stored."""
    if isinstance(value, bytes):
        value = value.decode("latin-1").strip("\0").split("\\")
    parts = [value] if isinstance(value, str) else value or []
    return [str(term).strip().upper() for term in parts]
