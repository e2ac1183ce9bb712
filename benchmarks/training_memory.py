"""The peak memory of `coil2coil train`, preparation included, on 200 and on 2,000 simulated slices of 8 × 96 × 96.

python -m benchmarks.training_memory
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.timing import time_command
from coil2coil.simulation.head_phantom import head_phantom

PROGRAM = Path(sys.executable).with_name("coil2coil")
SLICES_PER_FILE = 20


def main() -> None:
    head = np.pad(head_phantom(SLICES_PER_FILE, 80).T, [(8, 8), (8, 8), (0, 0)])
    for n_files in (10, 100):
        with tempfile.TemporaryDirectory() as folder:
            nibabel.save(nibabel.Nifti1Image(head, np.eye(4)), Path(folder, "head.nii"))
            simulate = f"simulate head.nii -o raw --coils 8 --slices {SLICES_PER_FILE} --copies {n_files}"
            subprocess.run([PROGRAM, *simulate.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
            usage = time_command([PROGRAM, "train", "raw", "-o", "model.onnx", "--minutes", 0.5], Path(folder), 2)
        print(f"{SLICES_PER_FILE * n_files} slices: {usage.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
