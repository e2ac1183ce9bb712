"""Generated DICOM studies of any size, for the benchmarks of speed and of the node."""

from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

SLICES_PER_SERIES = 50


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
