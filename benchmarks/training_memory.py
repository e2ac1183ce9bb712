"""Peak memory of `coil2coil train`, preparation included, on 200 and on 2,000 simulated slices of 8 × 96 × 96."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HEAD = """
import nibabel, numpy
from coil2coil.simulation.head_phantom import head_phantom
nibabel.save(nibabel.Nifti1Image(numpy.pad(head_phantom(20, 80).T, [(8, 8), (8, 8), (0, 0)]), numpy.eye(4)), "head.nii")
"""

if __name__ == "__main__":
    program = Path(sys.executable).with_name("coil2coil")
    for n_files in (10, 100):
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"cwd": folder, "stdout": subprocess.DEVNULL}
            subprocess.run([sys.executable, "-c", HEAD], check=True, **quiet)
            simulate = f"simulate head.nii -o raw --coils 8 --slices 20 --copies {n_files}".split()
            subprocess.run([program, *simulate], check=True, **quiet)
            child = subprocess.Popen([program, "train", "raw", "-o", "m.onnx", "--minutes", "0.5"], **quiet)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("training failed")
            print(f"{20 * n_files} slices: {usage.ru_maxrss * 1024 / 1e6:.0f} MB", flush=True)
