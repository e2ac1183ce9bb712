"""Waiting in the main thread until a server is told to stop."""

import threading

POLL_SECONDS = 0.25


def wait_for(stop: threading.Event) -> None:
    """Block until `stop` is set. It polls, because on Windows Ctrl-C does not interrupt a wait."""
    while not stop.wait(POLL_SECONDS):
        pass
