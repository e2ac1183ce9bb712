"""The scans that the experiments start from: public brain volumes, or fastMRI's raw scans."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

from coil2coil.coils.fourier import centred, to_images, to_kspace
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from experiments.paper.design import Role

VOLUMES = {
    Role.TRAIN: {
        "ms01": ("ms01_t1", "ms01_t2", "ms01_flair"),
        "ms04": ("ms04_t1", "ms04_t2", "ms04_flair"),
        "forrest02": ("forrest02_t1_3d",),
        "uiha": ("uiha_t1_3d",),
        "bmed360": ("brain_t1_stripped",),
    },
    Role.VALIDATION: {"ms12": ("ms12_t1", "ms12_t2", "ms12_flair")},
    Role.TEST: {
        name: (name,)
        for name in (
            *("ms03_flair", "ms09_flair", "stroke_flair", "adi_t2", "brain_pd", "colin27_t1", "brain_t1_seg3d"),
            *("crlab_t1", "philips1_t1_3d", "tumour1_t1gd", "tumour2_t1gd", "vs001_t1gd_3d"),
        )
    },
}
"""The public volumes of each person."""
N_SLICES = {Role.TRAIN: 16, Role.VALIDATION: 4, Role.TEST: 5}
PIXEL_SIZE_MM = 1.0
SLICE_SPACING_MM = 3.0
SLAB_CENTRE = 0.55
"""Where the slices are taken, as a share of the way up through the volume."""
NOISE_SCALE = 0.5
"""The noise laid over these volumes, over what the paper's formula gives. It brings the scores near the paper's."""
REAL_SCANS = ("brain_7ch_images.npz", "phantom_32ch.dat")
DICOM_SERIES = ("philips_classic/t1", "siemens_classic", "prostate_series")
REAL_REPEATS = (
    ("m4raw_t1_0p3t", "m4raw_flair_0p3t"),
    ("pelvis_dce_3t", "prostate_b0_3t"),
    ("neck_epi",),
    ("breast_dce_before",),
)
"""The public repeated scans of each of four people. No model is trained on them."""
FASTMRI_SCANS_PER_VALIDATION_SCAN = 20
FASTMRI_TOP_SLICES = 3
"""This many slices at the top of each fastMRI scan are left out."""


@dataclass(frozen=True)
class Source:
    """A scan that noise is added to."""

    path: Path
    contrast: str
    person: str


@dataclass(frozen=True)
class Corpus:
    """All the data of the experiments.

    Attributes:
        sources: The scans for each role, with no person in two of them.
        real: Raw scans to train on with no added noise, for Fig. 5.
        dicom: The images that Fig. 5 shows.
        repeats: For each of some people, 4D files of real repeats.
        n_top_slices: The number of slices that are left out at the top of every scan.
        real_mask: The `--mask` for training on the real raw scans.
        about: A description for the report.
        noise_scale: The factor on the noise of the paper's formula.
    """

    sources: dict[Role, list[Source]]
    real: list[Path]
    dicom: list[Path]
    repeats: list[list[Path]]
    n_top_slices: int
    real_mask: str
    about: str
    noise_scale: float = 1.0

    def identity(self) -> str:
        """Hash the names and sizes of the files that decide the models and their pSNR."""
        files = [source.path for sources in self.sources.values() for source in sources] + self.real
        return hashlib.sha256(repr([(path.name, path.stat().st_size) for path in files]).encode()).hexdigest()[:16]


def fastmri_corpus(folder: Path, dicom: list[Path], repeats: list[Path]) -> Corpus:
    """Take fastMRI's brain scans. Each counts as one person, and every twentieth training scan is for validation."""
    everyone = _fastmri_sources(folder, "multicoil_train")
    validation = everyone[::FASTMRI_SCANS_PER_VALIDATION_SCAN]
    training = [source for source in everyone if source not in validation]
    test = _fastmri_sources(folder, "multicoil_test_full", "multicoil_val")
    return Corpus(
        sources={Role.TRAIN: training, Role.VALIDATION: validation, Role.TEST: test},
        real=[source.path for source in training],
        dicom=dicom,
        repeats=[[path] for path in repeats],
        n_top_slices=FASTMRI_TOP_SLICES,
        real_mask="brain",
        about="raw scans in fastMRI's layout, with their own coils except where the number of coils is varied",
    )


def _fastmri_sources(folder: Path, *subfolders: str) -> list[Source]:
    """Return the T1, T2 and FLAIR scans in the first of these subfolders that has any brain scans."""
    listings = (sorted((folder / name).glob("file_brain_*.h5")) for name in subfolders)
    sources = []
    for path in next(filter(None, listings), []):
        if match := re.match(r"file_brain_AX(T1|T2|FLAIR)", path.name):
            sources.append(Source(path, contrast=match[1], person=path.stem))
    if len(sources) < 2:
        raise InputError(f"{folder} lacks fastMRI's brain scans in {' or '.join(subfolders)}; give the folder above it")
    return sources


def public_corpus(data: Path, output: Path, dicom: list[Path], repeats: list[Path]) -> Corpus:
    """Take public brain volumes, which will be given simulated coils. Their slabs are written under `output`.

    Without `dicom` and `repeats`, public ones are taken too.
    """
    sources = {
        role: [_public_source(data, output, name, person, role) for person, names in people.items() for name in names]
        for role, people in VOLUMES.items()
    }
    public_dicom = [path for series in DICOM_SERIES for path in sorted((data / "formats" / series).glob("*"))[:1]]
    public_repeats = [[_public_file(data, f"in_vivo/repeats/{name}.nii.gz") for name in one] for one in REAL_REPEATS]
    return Corpus(
        sources=sources,
        real=[data / "raw" / name for name in REAL_SCANS],
        dicom=dicom or public_dicom,
        repeats=[[path] for path in repeats] or public_repeats,
        n_top_slices=0,
        real_mask="object",
        about=(
            "simulated coils over real anatomy, so gaps and ranks compare with the paper's and absolute values do not"
        ),
        noise_scale=NOISE_SCALE,
    )


def _public_file(data: Path, pattern: str) -> Path:
    if path := next(data.glob(pattern), None):
        return path
    raise InputError(f"{data} has no {pattern}; docs/concepts/paper.md says what the folder of public scans must hold")


def _public_source(data: Path, output: Path, name: str, person: str, role: Role) -> Source:
    path = _public_file(data, f"anatomy/*/{name}.nii.gz")
    slab = output / "anatomy" / f"{name}.nii"
    if not slab.exists():
        save_nifti(slab, _low_noise_slab(nibabel.load(path), N_SLICES[role]))
    return Source(slab, contrast=re.search("_(t1|t2|flair|pd)", name)[1].upper(), person=person)


def save_nifti(path: Path, image: nibabel.Nifti1Image) -> None:
    with atomic_write(path) as stream:
        stream.write(image.to_bytes())


def millimetre_image(volume: np.ndarray, voxel_size: list[float]) -> nibabel.Nifti1Image:
    image = nibabel.Nifti1Image(volume.astype(np.float32), np.diag([*voxel_size, 1]))
    image.header.set_xyzt_units("mm")
    return image


def _low_noise_slab(image: nibabel.Nifti1Image, n_slices: int) -> nibabel.Nifti1Image:
    """Take slices of the upper brain, and crop their k-space so that less of their own noise passes for truth."""
    *pixel_size, thickness = image.header.get_zooms()
    stride = max(1, round(SLICE_SPACING_MM / thickness))
    slices = np.asarray(image.dataobj, np.float32)[..., ::stride]
    first = round(SLAB_CENTRE * slices.shape[2]) - n_slices // 2
    kspace = to_kspace(slices[..., first : first + n_slices], (0, 1))
    field_of_view = np.multiply(kspace.shape[:2], pixel_size)
    even_matrix = 2 * np.round(field_of_view / PIXEL_SIZE_MM / 2).astype(int)
    matrix = np.minimum(even_matrix, kspace.shape[:2])
    volume = np.abs(to_images(kspace[*map(centred, kspace.shape, matrix)], (0, 1)))
    return millimetre_image(volume, [*(field_of_view / matrix), thickness * stride])
