"""Time and memory of `coil2coil denoise` on generated DICOM studies of growing size.

    python benchmarks/study.py                 # 1,000 and 10,000 files
    python benchmarks/study.py --files 50 200

Each size runs in a new process, which also times the calls to the network. The rest is start-up, reading and writing.
10,000 files need 3 GB in the temporary folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

SLICES_PER_SERIES = 50
TIMED_COMMAND = """
import atexit, json, re, sys, time
from coil2coil.cli.main import main
from coil2coil.denoising import denoiser

network, seconds = denoiser.estimate, []

def timed(*arguments, **options):
    start = time.perf_counter()
    result = network(*arguments, **options)
    seconds.append(time.perf_counter() - start)
    return result

def report():
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    print(json.dumps({"network": sum(seconds), "megabytes": peak / 1000}))

denoiser.estimate = timed
atexit.register(report)
main()
"""


def write_study(folder: Path, n_files: int, side: int) -> None:
    """Classic MR series of a noisy disc, each header padded with private attributes to a scanner's usual 200."""
    rng = np.random.default_rng(0)
    disc = 600.0 * (np.hypot(*np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]) < 0.8)
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update({"SOPClassUID": uid.MRImageStorage, "Modality": "MR", "StudyInstanceUID": "2.25.1"})
    dataset.update({"ImageType": ["ORIGINAL", "PRIMARY", "M"], "PatientName": "Phantom", "EchoTime": 90})
    dataset.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1]})
    block = dataset.private_block(0x0051, "BENCHMARK", create=True)
    for element in range(180):
        block.add_new(element, "DS", element)
    for index in range(n_files):
        series, position = divmod(index, SLICES_PER_SERIES)
        dataset.update({"SeriesInstanceUID": f"2.25.2{series}", "SeriesNumber": series + 1})
        dataset.update({"ImagePositionPatient": [0, 0, 3 * position], "InstanceNumber": position + 1})
        noise = rng.normal(0, 50, (2, side, side))
        dataset.set_pixel_data(np.hypot(disc + noise[0], noise[1]).astype(np.uint16), "MONOCHROME2", 12)
        (folder / str(series)).mkdir(parents=True, exist_ok=True)
        dataset.save_as(folder / f"{series}/{position}.dcm", enforce_file_format=True)


def measure(n_files: int, side: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_study(Path(folder, "in"), n_files, side)
        command = [sys.executable, "-c", TIMED_COMMAND, "denoise", f"{folder}/in", "-o", f"{folder}/out"]
        start = time.perf_counter()
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        total = time.perf_counter() - start
    found = json.loads(printed.splitlines()[-1])
    figures = (total, 1000 * total / n_files, found["network"], total - found["network"], found["megabytes"])
    return f"| {n_files:,} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--side", type=int, default=256, help="pixels along each side of a slice")
    options = parser.parse_args()
    print("| files | total, s | per file, ms | network, s | all else, s | peak memory, MB |\n" + "|---" * 6 + "|")
    for size in options.files:
        print(measure(size, options.side), flush=True)
