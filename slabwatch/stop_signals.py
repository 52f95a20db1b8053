"""Turns signals into an event that threads can wait for, without the risk of a deadlock."""

import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


@contextmanager
def stop_on_signal(given: threading.Event | None = None) -> Iterator[threading.Event]:
    """Yield an event that SIGTERM and SIGINT set, and restore their handlers afterwards.

    A handler can interrupt the main thread while it holds the event's lock, as it does while it handles an
    earlier signal. So the handler only writes to a `SimpleQueue`, which is reentrant, and another thread sets
    the event.
    """
    stop = given or threading.Event()
    signalled: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def relay() -> None:
        if signalled.get():
            stop.set()

    before = {number: signal.signal(number, lambda *_: signalled.put(True)) for number in STOP_SIGNALS}
    threading.Thread(target=relay, name="signals", daemon=True).start()
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        signalled.put(False)
