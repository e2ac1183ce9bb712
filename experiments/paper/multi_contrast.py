"""Measure what joint denoising gains over denoising one by one, on echoes and on one head's several contrasts.

This is the last proposal of the paper's Discussion. The volumes of each case are denoised by the bundled model as one
series, which is what `coil2coil denoise --together` makes of their files, and then separately. Nothing is trained.

python -m experiments.paper.multi_contrast
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from nibabel.processing import resample_from_to

from benchmarks.data_folder import DATA
from benchmarks.scoring import gain_against_others, gain_db, mse, tissue_mask
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.series.series import Series, Volume
from experiments.paper.markdown import number, table

SNRS = (5, 10)
"""The mean signal in tissue over the σ of the added noise. The scans' own noise is weaker, and stays in the truth."""
N_SLICES = 8
"""Each case is a slab of this many slices from the middle of its scan."""


@dataclass(frozen=True)
class Case:
    """Noisy volumes of one grid, and a way to score a result.

    Attributes:
        name: What the volumes are.
        noise: Where their noise comes from.
        volumes: (x, y, z, n_volumes).
        voxel_size: Along x, y and z, in mm.
        gains: Takes denoised volumes of the same shape, and returns the gain of each in dB.
    """

    name: str
    noise: str
    volumes: np.ndarray
    voxel_size: tuple[float, ...]
    gains: Callable[[np.ndarray], list[float]]


@dataclass(frozen=True)
class Outcome:
    """Each volume's gain in dB both ways. `is_joint` is False if the denoiser itself chose to keep them all apart."""

    together: list[float]
    separately: list[float]
    is_joint: bool


def with_added_noise(
    name: str, truth: np.ndarray, voxel_size: tuple[float, ...], snr: float, *, are_echoes: bool
) -> Case:
    """Add Rician noise to volumes, (x, y, z, n_volumes), and score against them in tissue.

    Echoes share one σ, which the first one's signal sets. Each of several contrasts has the SNR on its own.
    """
    tissue = tissue_mask(np.mean(truth / truth.mean((0, 1, 2)), -1))
    signal = truth[tissue].mean(0)
    sigma = (signal[0] if are_echoes else signal) / snr
    real, imaginary = sigma * np.random.default_rng(0).normal(size=(2, *truth.shape))
    noisy = np.hypot(truth + real, imaginary)

    def gains(denoised: np.ndarray) -> list[float]:
        return [
            gain_db(mse(noisy[..., n], truth[..., n], tissue), mse(denoised[..., n], truth[..., n], tissue))
            for n in range(truth.shape[-1])
        ]

    return Case(name, f"added, SNR {snr}", noisy, voxel_size, gains)


def with_real_noise(name: str, contrasts: list[np.ndarray], voxel_size: tuple[float, ...]) -> Case:
    """Take the first repeat of each contrast, (x, y, z, n_repeats), and score it against the mean of the others."""

    def gains(denoised: np.ndarray) -> list[float]:
        return [gain_against_others(denoised[..., n], repeats) for n, repeats in enumerate(contrasts)]

    return Case(name, "real", np.stack([repeats[..., 0] for repeats in contrasts], -1), voxel_size, gains)


def _slab(path: Path) -> nibabel.Nifti1Image:
    image = nibabel.load(path)
    first = max(0, (image.shape[2] - N_SLICES) // 2)
    return image.slicer[:, :, first : first + N_SLICES]


def _voxel_size(image: nibabel.Nifti1Image) -> tuple[float, ...]:
    return image.header.get_zooms()[:3]


def public_cases(data: Path) -> Iterator[Case]:
    """Make the cases from public scans that the bundled model was not trained on."""
    echoes = _slab(data / "formats/nifti_multiecho_gre/Mag.nii")
    flip_angles = _slab(data / "in_vivo/series/brain_flip_angles.nii.gz")
    t1 = _slab(data / "anatomy/test/ms03_t1.nii.gz")
    # The other two were acquired in the same session, and are brought to the T1's grid by their headers alone.
    others = [
        resample_from_to(nibabel.load(data / f"anatomy/test/ms03_{name}.nii.gz"), t1, 1) for name in ("t2", "flair")
    ]
    clinical = np.stack([image.get_fdata() for image in (t1, *others)], -1)
    for snr in SNRS:
        yield with_added_noise("three gradient echoes", echoes.get_fdata(), _voxel_size(echoes), snr, are_echoes=True)
        yield with_added_noise(
            "two flip angles and MT", flip_angles.get_fdata(), _voxel_size(flip_angles), snr, are_echoes=False
        )
        yield with_added_noise("T1, T2 and FLAIR", clinical, _voxel_size(t1), snr, are_echoes=False)
    low_field = [_slab(data / f"in_vivo/repeats/m4raw_{name}_0p3t.nii.gz") for name in ("t1", "flair")]
    yield with_real_noise(
        "T1 and FLAIR at 0.3 T", [image.get_fdata() for image in low_field], _voxel_size(low_field[0])
    )


def compare(case: Case, model: Model) -> Outcome:
    """Denoise a case together and separately, and score both."""
    volumes = case.volumes.T.astype(np.float32)
    series = Series(volumes.shape[1:], [Volume()] * len(volumes), volumes.__getitem__, np.diag(case.voxel_size))
    together = list(Denoiser(model)(series))
    separately = list(Denoiser(model, separately=True)(series))
    return Outcome(
        together=case.gains(np.stack([result.image for result in together]).T),
        separately=case.gains(np.stack([result.image for result in separately]).T),
        is_joint=any(result.is_joint for result in together),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, help="a model in place of the bundled one")
    model = load_model(parser.parse_args().model)
    rows = []
    for case in public_cases(DATA):
        outcome = compare(case, model)
        leads = np.subtract(outcome.together, outcome.separately)
        means = [number(np.mean(outcome.separately)), number(np.mean(outcome.together))]
        by_volume = ", ".join(number(lead, signed=True) for lead in leads)
        rows.append([case.name, case.noise, *means, by_volume, "yes" if outcome.is_joint else "no"])
    print(table(["volumes", "noise", "gain one by one, dB", "together, dB", "lead by volume", "joined"], rows))


if __name__ == "__main__":
    main()
