"""Letting a write finish or clean up when the process is told to stop."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

# A scheduler or `kill` sends the first. A closing terminal sends the second, which Windows lacks.
_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def _intercepted(numbers: Iterable[int], react: Callable[[int], None]) -> Iterator[None]:
    """Calls `react` at the first signal, and gives that signal to its own handler at the end."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if not received:
            received.append(number)
            react(number)

    allowed = threading.current_thread() is threading.main_thread()  # Python's own rule
    handlers = {number: signal.getsignal(number) for number in numbers if allowed}
    try:
        for number in handlers:
            signal.signal(number, note)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)


def _unwind(number: int) -> None:
    raise SystemExit(128 + number)  # the shell's status for a process that a signal ended


def cleanup_before_termination() -> AbstractContextManager[None]:
    """SIGTERM and SIGHUP run the `finally` blocks within, and then end the process as usual.

    A signal that the program handles or ignores itself is left alone.
    """
    return _intercepted([n for n in _TERMINATING if signal.getsignal(n) == signal.SIG_DFL], _unwind)


def uninterrupted() -> AbstractContextManager[None]:
    """Ctrl-C, SIGTERM and SIGHUP wait until this short step is over."""
    numbers = [signal.SIGINT, *_TERMINATING]
    active = [n for n in numbers if signal.getsignal(n) not in (None, signal.SIG_IGN)]
    return _intercepted(active, lambda _: None)
