"""The DICOM node under load, between DCMTK's storescu and storescp on the loopback address.

    python -m benchmarks.node --files 10000 --side 64 --kills 20
    python -m benchmarks.node --files 500 --side 256 --kills 0 --compare

Four senders work at once, and send a series again until it is accepted. The node is killed at random moments. The run
ends when the spool is empty, or fails after --minutes. It also fails if an instance is lost, a UID has two contents or
a series is partial. With --compare, `denoise` is timed on the same files.
"""

import hashlib
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydicom

from benchmarks.generated_study import SLICES_PER_SERIES, write_study
from benchmarks.outside_tools import find_tool
from benchmarks.scoring import argument_parser

PROGRAM = str(Path(sys.executable).with_name("coil2coil"))


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def peak_megabytes(process: subprocess.Popen) -> float:
    """Read a running process's peak resident memory, on Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1000


def serve(work: Path, kills: int, n_files: int, end: float) -> float:
    """Send the series in work/in through a node into work/pacs, and return the node's peak memory in MB.

    Args:
        work: The folder that holds those two, and the spool.
        kills: How often the node is killed and started again.
        n_files: The number of instances, over whose delivery the kills are spread.
        end: The time, by `time.monotonic`, at which the run fails.
    """
    port, destination, peaks = free_port(), free_port(), []
    command = [PROGRAM, "serve", "dicom", "--spool", work / "spool", "--allow", "STORESCU", "--port", port]
    command += ["--send-to", f"PACS@127.0.0.1:{destination}", "--settle", "2", "--linger", "0"]

    def send(series: Path) -> None:
        while subprocess.run(
            [find_tool("storescu"), "-aec", "COIL2COIL", "+sd", "127.0.0.1", port, series], capture_output=True
        ).returncode:
            if time.monotonic() > end:
                sys.exit("out of time")
            time.sleep(0.5)

    def wait(condition) -> None:
        while not condition():
            if time.monotonic() > end:
                sys.exit("out of time")
            time.sleep(0.5)

    (work / "pacs").mkdir()
    pacs = subprocess.Popen(
        [find_tool("storescp"), "+uf", "-od", work / "pacs", destination], env=os.environ | {"TCP_NODELAY": "1"}
    )
    node = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        with ThreadPoolExecutor(4) as pool:
            senders = [pool.submit(send, series) for series in sorted((work / "in").iterdir())]
            rng = random.Random(0)
            # Some kills fall while series arrive, and the others are spread over their delivery.
            for due in sorted(rng.uniform(0, 0.9 * n_files) * (number >= kills // 3) for number in range(kills)):
                time.sleep(rng.uniform(2, 6))
                wait(lambda due=due: len(list((work / "pacs").iterdir())) >= due)
                peaks.append(peak_megabytes(node))
                node.kill()
                node.wait()
                node = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            for sender in senders:
                sender.result()
        wait(lambda: not any(name.endswith(".dcm") for _, _, names in os.walk(work / "spool") for name in names))
        return max([*peaks, peak_megabytes(node)])
    finally:
        for process in (node, pacs):
            process.kill()
            process.wait()


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--files", type=int, default=10000)
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--compare", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_study((work := Path(folder)) / "in", options.files, options.side)
        start = time.monotonic()
        megabytes = serve(work, options.kills, options.files, start + 60 * options.minutes)
        seconds, contents, series = time.monotonic() - start, defaultdict(set), defaultdict(set)
        for dataset in map(pydicom.dcmread, (work / "pacs").iterdir()):
            contents[dataset.SOPInstanceUID].add(hashlib.sha256(dataset.PixelData).digest())
            series[dataset.SeriesInstanceUID].add(dataset.SourceImageSequence[0].ReferencedSOPInstanceUID)
        lost = options.files - len(set().union(*series.values()))
        twice = sum(len(found) > 1 for found in contents.values())
        sizes = [min(SLICES_PER_SERIES, options.files - first) for first in range(0, options.files, SLICES_PER_SERIES)]
        partial = (Counter(map(len, series.values())) - Counter(sizes)).total()
        print(f"{options.files} instances, {options.kills} kills, {seconds:.0f} s, peak {megabytes:.0f} MB")
        print(f"lost: {lost}; UIDs with two contents: {twice}; series: {len(series)}, of which partial: {partial}")
        if options.compare:
            start = time.monotonic()
            subprocess.run([PROGRAM, "denoise", work / "in", "-o", work / "out", "--quiet"], check=True)
            print(f"throughput: {(time.monotonic() - start) / seconds:.0%} of denoise's")
    sys.exit(bool(lost or twice or partial))


if __name__ == "__main__":
    main()
