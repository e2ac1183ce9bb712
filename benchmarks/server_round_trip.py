"""A server's whole life as one command, for benchmarks.speed: start it, send it work, take the answer, and stop it.

python -m benchmarks.server_round_trip dicom STUDY
python -m benchmarks.server_round_trip mrd REQUEST
"""

import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.node import PROGRAM, serve

LIMIT_SECONDS = 600


def dicom(study: Path) -> None:
    """Send a study through the DICOM node, in the current folder."""
    Path("in").symlink_to(study)
    serve(Path.cwd(), kills=0, n_files=0, end=time.monotonic() + LIMIT_SECONDS)
    if len(list(Path("pacs").iterdir())) < len(list(study.rglob("*.dcm"))):
        sys.exit("the PACS got fewer images than were sent")


def mrd(request: Path) -> None:
    """Send a recorded MRD stream to the MRD server, on the loopback address."""
    with subprocess.Popen([PROGRAM, "serve", "mrd", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(found[1]) for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
            with socket.create_connection(("127.0.0.1", port), LIMIT_SECONDS) as connection:
                connection.sendall(request.read_bytes())
                if b"ismrmrdMeta" not in connection.makefile("rb").read():
                    sys.exit("the server sent no image")
        finally:
            server.kill()


if __name__ == "__main__":
    {"dicom": dicom, "mrd": mrd}[sys.argv[1]](Path(sys.argv[2]))
