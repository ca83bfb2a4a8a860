"""Values from a DICOM header. Its text may identify a patient, so it never reaches a message."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
from pydicom import Dataset, uid
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from mpflow.errors import MpflowError

DAMAGED = "this DICOM file is truncated or damaged"
PREAMBLE = 132  # bytes, with the letters DICM
_BARE_STARTS = b"\x08\0", b"\x02\0\0\0UL", b"\x02\0\x01\0OB"  # old files lack the preamble
_LAST_IDENTIFIER = Tag("SeriesNumber")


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


def is_dicom(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(PREAMBLE)
    return start[128:] == b"DICM" or start.startswith(_BARE_STARTS)


def is_deflated(header: Dataset) -> bool:
    return header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian


def _hashed(value: Any) -> int | None:
    return hash(str(value)) if value else None


@attrs.frozen
class Identity:
    """Where a file belongs. Names and UIDs are kept as hashes, and are None where unknown."""

    storage_class: uid.UID | None = None
    instance: int | None = None
    patient: int | None = None
    study: int | None = None
    study_time: int | None = None
    series: int | None = None
    number: int = 0  # the series number that the scanner shows

    @property
    def is_index(self) -> bool:
        """Whether the file is a DICOMDIR."""
        return self.storage_class == uid.MediaStorageDirectoryStorage

    @classmethod
    def of(cls, header: Dataset) -> "Identity":
        meta = header.file_meta
        return cls(
            meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID") or None,
            _hashed(meta.get("MediaStorageSOPInstanceUID") or header.get("SOPInstanceUID")),
            _hashed(header.get("PatientID") or header.get("PatientName")),
            _hashed(header.get("StudyInstanceUID")),
            _hashed(f"{header.get('StudyDate') or ''}{header.get('StudyTime') or ''}"),
            _hashed(header.get("SeriesInstanceUID")),
            int(header.get("SeriesNumber") or 0),
        )


def read_identity(file: Path) -> Identity:
    """Reads only the start of the header, so it is quick, and works on most damaged files."""
    try:
        with discreetly(file), file.open("rb") as stream:
            if not is_dicom(file):
                return Identity()
            header = read_partial(stream, lambda tag, *_: tag > _LAST_IDENTIFIER, force=True)
            whole = stream.read(1) or is_deflated(header)
            if header and not whole:  # The last value may be cut short.
                del header[max(header.keys())]
            return Identity.of(header) if header else Identity()
    except MpflowError:
        return Identity()


def _items(groups: Sequence[Dataset], macro: str) -> list[Dataset]:
    return [item for group in groups for item in group.get(f"{macro}Sequence") or []]


def _first(places: Sequence[Dataset], key: str) -> Any:
    return next((v for place in places if (v := place.get(key)) not in (None, "")), None)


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
        return _first([*(_items(self._groups, macro) if macro else []), self.header], key)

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
    return [
        str(term).strip().upper() for term in ([value] if isinstance(value, str) else value or [])
    ]
