"""A set of files lands whole, or the earlier set stays."""

import errno
import os
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mpflow import MpflowError
from mpflow.scans.atomic import atomic, remove_drafts

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and modes")
OLD = {"a": "old", "b": "old", "stale": "old"}


def write(folder, text):
    with atomic(folder / "a", folder / "b", stale=lambda: [folder / "stale"]) as drafts:
        for draft in drafts:
            draft.write_text(text)


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_rename_restores_the_earlier_set(folder, monkeypatch, failing):
    replace, calls = Path.replace, iter(range(100))

    def flaky(source, target):
        if next(calls) == failing:
            raise OSError(errno.EIO, "disk fault")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(MpflowError, match="disk fault"):
        write(folder, "new")
    assert contents(folder) == OLD
    write(folder, "new")
    assert contents(folder) == {"a": "new", "b": "new"}


def test_a_folder_is_never_replaced(tmp_path):
    (tmp_path / "b/kept").mkdir(parents=True)
    with pytest.raises(MpflowError, match="b is a folder"):
        write(tmp_path, "new")
    assert contents(tmp_path) == {"b": False}


def test_a_second_writer_waits_for_the_first(tmp_path, monkeypatch):
    replace, second = Path.replace, threading.Thread(target=write, args=(tmp_path, "second"))

    def meet(source, target):
        if target.name == "b" and second.ident is None:
            second.start()
            second.join(0.3)  # without a lock, it would finish between the first one's renames
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", meet)
    write(tmp_path, "first")
    second.join()
    assert contents(tmp_path) == {"a": "second", "b": "second"}


def test_a_lock_that_stays_is_named_and_can_be_deleted(folder, monkeypatch):
    monkeypatch.setattr("mpflow.scans.atomic._LOCK_SECONDS", 0)
    (lock := folder / ".mpflow-lock").write_text("1\nanother-machine\n")
    with pytest.raises(MpflowError, match=r"delete .*\.mpflow-lock"):
        write(folder, "new")
    lock.unlink()
    assert contents(folder) == OLD
    write(folder, "new")


def signalled(folder, number, when):
    """The exit status of a writer that gets a signal as it writes, or as it renames."""
    code = f"""
import signal, pathlib
from mpflow.scans.atomic import atomic
signal.signal(signal.SIGHUP, signal.SIG_DFL)
real = pathlib.Path.{when}
pathlib.Path.{when} = lambda *args: (real(*args), signal.raise_signal({int(number)}))
with atomic(pathlib.Path("a"), pathlib.Path("b")) as drafts:
    for draft in drafts:
        draft.write_text("new")
"""
    return subprocess.run([sys.executable, "-c", code], cwd=folder).returncode


@posix
@pytest.mark.parametrize(
    ("name", "when", "left"),
    [
        ("SIGTERM", "write_text", "old"),
        ("SIGHUP", "write_text", "old"),
        ("SIGTERM", "replace", "new"),
    ],
)
def test_a_signal_ends_the_process_and_leaves_one_whole_set(folder, name, when, left):
    assert signalled(folder, signal.Signals[name], when) == -signal.Signals[name]
    assert contents(folder) == OLD | {"a": left, "b": left}


@posix
def test_a_killed_writer_does_not_block_the_next(tmp_path):
    signalled(tmp_path, signal.SIGKILL, "replace")
    assert (tmp_path / ".mpflow-lock").exists()
    remove_drafts([tmp_path / "b"])
    write(tmp_path, "next")
    assert {name: text for name, text in contents(tmp_path).items() if text} == dict.fromkeys(
        "ab", "next"
    )
    assert not list(tmp_path.glob(".mpflow-*/*"))


def test_a_programs_own_handler_is_kept(tmp_path):
    heard = []
    before = signal.signal(signal.SIGTERM, handler := lambda *_: heard.append(True))
    try:
        with atomic(tmp_path / "a") as [draft]:
            signal.raise_signal(signal.SIGTERM)
            draft.write_text("new")
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard and contents(tmp_path) == {"a": "new"}


@posix
def test_drafts_are_made_in_an_ordinary_folder(tmp_path):
    """On Windows, a file keeps the permissions of the folder that it was made in."""
    mask = os.umask(0o022)
    try:
        with atomic(tmp_path / "a") as [draft]:
            draft.touch()
            assert stat.S_IMODE(draft.parent.stat().st_mode) & 0o777 == 0o755
    finally:
        os.umask(mask)
