"""Writing a set of files whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLock, Timeout

from mpflow.errors import MpflowError
from mpflow.scans.inputs import check_not_input, input_files
from mpflow.scans.signals import cleanup_before_termination, uninterrupted

_PREFIX = ".mpflow-"
_LOCK_SECONDS = 60  # a writer holds the lock only while it renames, which takes milliseconds


def _check_writable(output: Path) -> None:
    if output.is_dir():
        raise MpflowError(f"{output}: the output is a folder")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise MpflowError(f"{output}: cannot be written, as {folder} is not a writable folder")
    for name in output.absolute().relative_to(folder).parts:
        with suppress(FileNotFoundError):
            (folder / name).lstat()  # the file system says whether it can hold such a name


def check_outputs(outputs: Iterable[Path], inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output that is an input or that cannot be written."""
    files = input_files(inputs)
    for output in outputs:
        try:
            _check_writable(output)
            check_not_input(output, files)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise MpflowError(f"{output}: cannot be written: {cause}") from error


def _hidden_beside(path: Path) -> Path:
    return path.with_name(_PREFIX + secrets.token_hex(6))


def _swap(drafts: Sequence[Path], paths: Sequence[Path], stale: Iterable[Path]) -> None:
    """All old files leave before a new one comes, so the two sets never stand side by side."""
    old = [path for path in dict.fromkeys([*reversed(paths), *stale]) if os.path.lexists(path)]
    if folder := next(filter(Path.is_dir, old), None):
        raise IsADirectoryError(errno.EISDIR, f"{folder.name} is a folder")
    aside = [(path, _hidden_beside(path)) for path in old]
    done = []
    try:
        for source, target in [*aside, *zip(drafts, paths, strict=True)]:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise
    for _, hidden in aside:
        with suppress(OSError):  # the new files have landed, so the write has not failed
            hidden.unlink()


@contextmanager
def atomic(*paths: Path, stale: Callable[[], Iterable[Path]] | None = None) -> Iterator[list[Path]]:
    """Yields a scratch path for each path. They take its place only if all were written.

    `stale` lists files to remove in the same step. It is called while other writers wait.
    """
    drafts, cleanup = [_hidden_beside(path) / path.name for path in paths], ExitStack()
    with cleanup_before_termination():
        try:
            for draft in drafts:
                cleanup.callback(shutil.rmtree, draft.parent, ignore_errors=True)
                # On Windows, a file from one of tempfile's folders would stay private to its owner.
                draft.parent.mkdir(parents=True)
            yield drafts
            if len(paths) == 1 and stale is None:
                drafts[0].replace(paths[0])
                return
            for folder in sorted({path.parent.resolve() for path in paths}):
                # This kind of lock works on network drives, and removes its own file.
                cleanup.enter_context(SoftFileLock(folder / f"{_PREFIX}lock", _LOCK_SECONDS))
            with uninterrupted():
                _swap(drafts, paths, stale() if stale else ())
                cleanup.close()
        except Timeout as error:
            raise MpflowError(
                f"{paths[-1]}: another run is writing there. If none is, delete {error.lock_file}"
            ) from error
        except OSError as error:
            cause = error.strerror or error
            raise MpflowError(f"{paths[-1]}: cannot be written: {cause}") from error
        finally:
            with uninterrupted():
                cleanup.close()


def remove_drafts(paths: Iterable[Path]) -> None:
    """Remove what a process left if it was killed while it wrote these files."""
    for path in paths:
        for scratch in path.parent.glob(f"{_PREFIX}*"):
            if os.path.lexists(scratch / path.name):
                shutil.rmtree(scratch, ignore_errors=True)
