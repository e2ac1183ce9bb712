"""Starting `coil2coil serve`, on the loopback address, and waiting for what it does."""

import re
import socket
import subprocess
import time
from contextlib import contextmanager

from exports import COMMAND


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it did not happen"
        time.sleep(0.05)
    return found


@contextmanager
def serving(log, *words):
    """Gives the port, if it listens on one. The end of the block is a kill -9."""
    with (
        log.open("w") as stream,
        subprocess.Popen([*COMMAND[:-1], "serve", *map(str, words)], stderr=stream) as process,
    ):
        try:
            until(lambda: re.search("listening|watching", log.read_text()) or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield next(iter(re.findall(r"127\.0\.0\.1:(\d+)", log.read_text())), None)
        finally:
            process.kill()
