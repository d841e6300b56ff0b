"""Deferring Ctrl-C and SIGTERM until a training run has saved its checkpoint."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

Callback = Callable[..., Any]


@contextmanager
def defer_interrupts(on_interrupt: Callable[[], None]) -> Iterator[Callable[[Callback], Callback]]:
    """Defer the exception of a SIGINT or SIGTERM handler, and raise it when the block ends.

    The block is not interrupted, so `on_interrupt`, which is called once, must make it end.
    Yields a decorator that defers the exceptions of another callback in the same way.
    """
    errors: list[BaseException] = []

    def defer_errors(callback: Callback) -> Callback:
        def call_and_defer(*arguments: Any) -> None:
            try:
                callback(*arguments)
            except BaseException as error:
                errors.append(error)
                if len(errors) == 1:
                    on_interrupt()

        return call_and_defer

    try:
        with ExitStack() as cleanup:
            if threading.current_thread() is threading.main_thread():  # only it handles signals
                for signal_number in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(signal_number)):
                        cleanup.callback(signal.signal, signal_number, handler)
                        signal.signal(signal_number, defer_errors(handler))
            yield defer_errors
    finally:
        if errors:
            raise errors[0]
