"""Waiting in the main thread until a server is told to stop."""

import threading

POLL_SECONDS = 0.25


def wait_for(stop: threading.Event) -> None:
    """On Windows no signal interrupts a wait, so Ctrl-C is handled only between two short ones."""
    while not stop.wait(POLL_SECONDS):
        pass
