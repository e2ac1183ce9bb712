"""The inputs of benchmarks.speed, each made when it is first asked for."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ismrmrd
import nibabel
import numpy as np
from scipy import fft, ndimage

from benchmarks.generated_study import write_study
from benchmarks.scoring import with_rician_noise
from benchmarks.unfolding import write_head
from coil2coil.study.record import TIME_RESOLUTION_NS

PROGRAM = Path(sys.executable).with_name("coil2coil")


@dataclass(frozen=True)
class Inputs:
    data: Path  # the real scans
    folder: Path  # where generated ones are kept

    @property
    def colin(self) -> Path:
        return self.data / "anatomy/test/colin27_t1.nii.gz"

    def dicom_slice(self) -> Path:
        return min((self.data / "formats/prostate_series").iterdir())

    def study(self, n_files: int, side: int = 64) -> Path:
        return self._generated(f"study-{n_files}-{side}", lambda path: write_study(path, n_files, side))

    def long_colin(self) -> Path:
        def write(path: Path) -> None:
            _save(np.tile(nibabel.load(self.colin).dataobj, (1, 1, 10)), (1, 1, 1.1), path)

        return self._generated("long-colin.nii.gz", write)

    def interpolated(self) -> Path:
        """Colin27 in 60 slices of 3 mm, scanned at 256 × 256 with an SNR near 10, and zero-filled to 512 × 512."""

        def write(path: Path) -> None:
            head = nibabel.load(self.colin).get_fdata(dtype=np.float32)[:, :, :180]
            slices = np.pad(head.reshape(*head.shape[:2], -1, 3).mean(-1), ((37, 38), (19, 20), (0, 0)))
            real, imaginary = 8 * np.random.default_rng(0).standard_normal((2, *slices.shape), np.float32)
            kspace = fft.fftshift(fft.fft2(slices + real + 1j * imaginary, axes=(0, 1), norm="forward"), (0, 1))
            image = np.abs(fft.ifft2(kspace, (512, 512), axes=(0, 1), norm="forward"))
            _save(np.rint(10 * image).astype(np.int16), (0.5, 0.5, 3), path)

        return self._generated("interpolated.nii.gz", write)

    def diffusion(self, n_volumes: int) -> Path:
        """A real slab of 12 slices and 33 volumes, four times over. Further volumes repeat these, with noise added."""

        def write(path: Path) -> None:
            slab = nibabel.load(self.data / "series/dwi.nii.gz").get_fdata(dtype=np.float32)
            series = np.tile(slab, (1, 1, 4, 1))[..., np.arange(n_volumes) % slab.shape[3]]
            if n_volumes > slab.shape[3]:
                series = with_rician_noise(series, slab.mean() / 5)
            _save(series, (1.75, 1.75, 2.5), path)

        return self._generated(f"diffusion-{n_volumes}.nii.gz", write)

    def fmri(self, n_volumes: int) -> Path:
        """The mean of a real EPI scan at 64 × 64 × 36, with simulated noise in each volume."""

        def write(path: Path) -> None:
            mean = ndimage.zoom(nibabel.load(self.data / "series/epi.nii.gz").get_fdata()[..., 0], (1, 1, 2), order=1)
            series = np.repeat((1000 * mean / mean.max()).astype(np.float32)[..., None], n_volumes, -1)
            _save(with_rician_noise(series, 20).astype(np.int16), (3, 3, 3), path)

        return self._generated(f"fmri-{n_volumes}.nii.gz", write)

    def raw_2d(self) -> Path:
        """Sixteen slices of Colin27 under 16 simulated coils."""

        def write(path: Path) -> None:
            command = [PROGRAM, "simulate", self.colin, "-o", path, "--coils", "16", "--snr", "10", "--copies", "1"]
            subprocess.run(command, check=True, capture_output=True)

        return next(self._generated("raw-2d", write).glob("*.h5"))

    def raw_3d(self) -> Path:
        def write(path: Path) -> None:
            path.mkdir()
            write_head(self.data, path)

        return self._generated("raw-3d", write) / "head.cfl"

    def mrd_request(self) -> Path:
        """ISMRMRD's Shepp-Logan scan as a client would stream it: 256 × 256, eight coils, four repetitions."""

        def write(path: Path) -> None:
            scan = path.with_suffix(".h5")
            command = ["ismrmrd_generate_cartesian_shepp_logan", "-m", "256", "-c", "8", "-r", "4", "-o", scan]
            subprocess.run(command, check=True, capture_output=True)
            with ismrmrd.File(scan, "r") as file, path.open("wb") as stream, ismrmrd.ProtocolSerializer(stream) as sink:
                sink.serialize(file["dataset"].header)
                for readout in file["dataset"].acquisitions:
                    sink.serialize(readout)

        return self._generated("request.mrd", write)

    def _generated(self, name: str, write: Callable[[Path], None]) -> Path:
        """Return the path of a generated input, after calling `write` on it if it is not there yet."""
        if not (path := self.folder / name).exists():
            write(path)
            time.sleep(TIME_RESOLUTION_NS / 1e9)  # a rerun does not trust the times of files that are any newer
        return path


def _save(image: np.ndarray, voxel_size: tuple[float, float, float], path: Path) -> None:
    nibabel.save(nibabel.Nifti1Image(image, np.diag([*voxel_size, 1])), path)
