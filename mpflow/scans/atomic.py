"""Writing files whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpflow.errors import MpflowError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output that is an input or that cannot be written."""
    sources = [Path(i) for i in inputs if isinstance(i, str | os.PathLike) and Path(i).exists()]
    for output in outputs:
        if output.is_dir():
            raise MpflowError(f"{output}: the output is a folder")
        if output.exists() and any(output.samefile(source) for source in sources):
            raise MpflowError(f"{output}: the output is one of the inputs; choose another name")
        folder = next(parent for parent in output.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise MpflowError(f"{output}: cannot be written, as {folder} is not a writable folder")


@contextmanager
def atomic(*paths: Path) -> Iterator[list[Path]]:
    """Yields a scratch path for each path. They take its place only if all were written."""
    try:
        with ExitStack() as stack:
            drafts = []
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                scratch = tempfile.TemporaryDirectory(prefix=".mpflow-", dir=path.parent)
                drafts.append(Path(stack.enter_context(scratch)) / path.name)
            yield drafts
            for draft, path in zip(drafts, paths, strict=True):
                draft.replace(path)
    except OSError as error:
        raise MpflowError(f"{paths[0]}: cannot be written: {error.strerror or error}") from error
