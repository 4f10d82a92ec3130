"""Making sure that Ctrl-C ends a command.

Python's KeyboardInterrupt can be lost: a library may catch it while it is imported, or turn it into another
error, and it is not raised at all during a long call into C. So a thread watches for the signal itself.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 3  # for the command to tidy up. All that we write survives a kill, so it need not.
MESSAGE = "\nInterrupted. The same command carries on."
STATUS = 130
_END = 0  # no signal has this number


def _watch(signals: socket.socket, pressed: threading.Event, ended: threading.Event) -> None:
    while (number := signals.recv(1)[0]) != _END:
        if number == signal.SIGINT:
            pressed.set()
            if not ended.wait(GRACE_SECONDS):
                print(MESSAGE, file=sys.stderr, flush=True)
                os._exit(STATUS)


@contextmanager
def _watching(pressed: threading.Event) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.setblocking(False)
        earlier = signal.set_wakeup_fd(sender.fileno())  # each signal's number is written here at once
        ended = threading.Event()
        watcher = threading.Thread(target=_watch, args=(receiver, pressed, ended), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
            ended.set()
            sender.send(bytes([_END]))
            watcher.join()


@contextmanager
def interruptible() -> Iterator[None]:
    """End the process with status 130 after Ctrl-C, whatever becomes of the KeyboardInterrupt."""
    pressed = threading.Event()
    try:
        with _watching(pressed):
            yield
    except KeyboardInterrupt:
        pressed.set()
    finally:
        if pressed.is_set():
            print(MESSAGE, file=sys.stderr)
            sys.exit(STATUS)
