"""Generated heads in fastMRI's layout, and one as DICOM, for the smoke budget."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom

from coil2coil.files import atomic_write
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.simulation.raw_files import Simulation, simulate
from experiments.paper.corpus import Corpus, fastmri, millimetre_image, save_nifti

SCANS = {"multicoil_train": ("FLAIR_1", "FLAIR_2", "T1_3"), "multicoil_val": ("T1_4", "T2_5", "FLAIR_6")}


def _head(seed: int, contrast: str) -> np.ndarray:
    """(x, y, z). The contrasts differ only in their grey scale."""
    head = head_phantom(4, 56, seed) ** {"T1": 1, "T2": 0.5, "FLAIR": 0.7}[contrast]
    return np.pad(head.T, [(4, 4), (4, 4), (0, 0)])


def generated(folder: Path) -> Corpus:
    for subfolder, names in SCANS.items():
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
        for name in names:
            contrast, number = name.split("_")
            if not (target := folder / subfolder / f"file_brain_AX{name}.h5").exists():
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    save_nifti(
                        head := Path(scratch, "head.nii"), millimetre_image(_head(int(number), contrast), [3] * 3)
                    )
                    settings = Simulation(snr=(40, 40), coils=(6, 6), copies=1, seed=int(number))
                    next(simulate([head], Path(scratch), settings)).path.rename(target)

    noise = np.random.default_rng(0).normal(0, 0.08, (2, 64, 64))
    pixels = 1000 * np.hypot(_head(7, "T1")[..., 0].T + noise[0], noise[1])
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.MRImageStorage
    dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 12)
    with atomic_write(folder / "head.dcm") as stream:
        dataset.save_as(stream, enforce_file_format=True)
    about = "generated heads and a few steps of training, which test the code and say nothing of the methods"
    return replace(fastmri(folder, [folder / "head.dcm"]), about=about)
