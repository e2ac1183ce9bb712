"""The volumes that are trained and tested on: sources with the paper's noise added, calibrated, and kept on disk."""

import json
import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import joblib
import nibabel
import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.fourier import to_images
from coil2coil.coils.sense import coil_inner_product
from coil2coil.coils.training_pairs import noise_moments, split_coils
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.formats.volumes.nifti import voxel_steps
from coil2coil.raw.readers import is_raw, read_scan
from coil2coil.raw.scan_files import truth_files
from coil2coil.series.brain_extraction import brain_mask
from coil2coil.simulation.raw_file_settings import SimulationSettings
from coil2coil.simulation.raw_files import SimulatedFile, simulate
from coil2coil.training.data.cache import prepare_scans
from coil2coil.training.data.cache_entry import (
    CachedScan,
    LabelImage,
    is_current,
    read_entry,
    write_label,
    write_volume,
)
from experiments.paper.corpus import Corpus, millimetre_image, save_nifti
from experiments.paper.design import Noise, Role

MIN_COILS, MAX_COILS = 12, 20
"""The range of the number of coils that most of fastMRI's brain scans have."""
PHASE_SPREAD = 1.4
"""This gives the two halves' noise the correlation that it has in a real 16-coil head array, which is 0.2."""
SEEDS_PER_ROLE = 1_000_000
N_SPLITS = 20
"""The number of random splits of the coils that `halves_correlation` averages over."""
FACTS_NAME = "facts.json"
"""The file that is written last of a volume. It holds its entry's name and its facts, or why it was skipped."""
BRAIN_NAME = "brain.nii"


@dataclass(frozen=True)
class SimulationFacts:
    """What a simulated volume came out as. Results files store these names.

    Attributes:
        coils: The number of coils.
        snr: The SNR of their optimal combination.
        correlation: The largest correlation between two channels' noise.
        halves: The correlation between the noise in two halves of the coils.
        excess: The noise variance of the paper's combination over that of the optimal one.
    """

    coils: int
    snr: float
    correlation: float
    halves: float
    excess: float


@dataclass(frozen=True)
class Volume:
    """A calibrated volume.

    Attributes:
        number: Its place among the corpus's sources of its role.
        contrast: Its contrast, or "" for a real scan.
        scan: Its data.
        n_slices: The number of its slices, without those at the top that are left out.
        facts: Those of its simulation, if it is not a real scan.
    """

    number: int
    contrast: str
    scan: CachedScan
    n_slices: int
    facts: SimulationFacts | None

    def brain(self) -> np.ndarray:
        """Return the mask of the brain in the clean image, (n_slices, rows, columns)."""
        return np.asarray(nibabel.load(self.scan.folder.parent / BRAIN_NAME).dataobj).T[: self.n_slices] > 0

    def clean(self) -> np.ndarray:
        """Return the true magnitude, (n_slices, rows, columns)."""
        return np.stack([self.scan.label(LabelImage.CLEAN, index) for index in range(self.n_slices)])


class PreparedVolumes:
    """A folder in which each set of volumes is made on first use, by `jobs` processes."""

    def __init__(self, corpus: Corpus, folder: Path, jobs: int) -> None:
        self.corpus = corpus
        self.folder = folder
        self.jobs = jobs

    def volumes(self, noise: Noise | None, people: Role) -> list[Volume]:
        """Return these people's volumes under this noise or, without any, the real raw scans."""
        volumes = self._simulated(noise, people) if noise else self._real()
        if not volumes:
            raise InputError(f"none of the {people} scans can be used at {noise}; see the lines above")
        return volumes

    def drop(self, noise: Noise | None) -> None:
        """Delete everyone's volumes under this noise."""
        shutil.rmtree(self._folder_of(noise), ignore_errors=True)

    def _folder_of(self, noise: Noise | None) -> Path:
        return self.folder / str(noise or "real")

    def _volume(self, number: int, contrast: str, scan: CachedScan, facts: SimulationFacts | None) -> Volume:
        return Volume(number, contrast, scan, max(0, scan.n_slices - self.corpus.n_top_slices), facts)

    def _real(self) -> list[Volume]:
        prepared = prepare_scans(self.corpus.real, self._folder_of(None), mask=self.corpus.real_mask, workers=self.jobs)
        for skipped in prepared.skipped:
            print(f"skipped a real scan: {skipped.text}")
        return [self._volume(number, "", scan, None) for number, scan in enumerate(prepared.scans)]

    def _simulated(self, noise: Noise, people: Role) -> list[Volume]:
        """Make what is missing. A volume keeps its seed at every setting, so that only what is varied changes."""
        sources = self.corpus.sources[people]
        first_seed = SEEDS_PER_ROLE * list(Role).index(people)
        coil_counts = np.geomspace(MIN_COILS, MAX_COILS, len(sources)).round().astype(int)
        coil_counts = np.random.default_rng(first_seed).permutation(coil_counts)
        folders = [self._folder_of(noise) / people / str(number) for number in range(len(sources))]
        scaled = replace(noise, sigma=noise.sigma * self.corpus.noise_scale)
        jobs = []
        for number, (source, folder) in enumerate(zip(sources, folders, strict=True)):
            if not _is_made(folder):
                n_coils = noise.coils or int(coil_counts[number])
                jobs.append(joblib.delayed(_make_volume)(source.path, folder, scaled, n_coils, first_seed + number))
        joblib.Parallel(self.jobs)(jobs)
        volumes = []
        for number, (source, folder) in enumerate(zip(sources, folders, strict=True)):
            stored = json.loads((folder / FACTS_NAME).read_text())
            if "skipped" in stored:
                print(f"skipped {people} volume {number}: {stored['skipped']}")
                continue
            (scan,) = read_entry(folder / stored.pop("entry"))
            volumes.append(self._volume(number, source.contrast, scan, SimulationFacts(**stored)))
        return volumes


def _is_made(folder: Path) -> bool:
    """Say whether a volume was skipped, or was finished in today's format of the cache."""
    if not (folder / FACTS_NAME).exists():
        return False
    stored = json.loads((folder / FACTS_NAME).read_text())
    return "skipped" in stored or is_current(folder / stored["entry"])


def _make_volume(source: Path, folder: Path, noise: Noise, n_coils: int, seed: int) -> None:
    """Simulate a raw scan of one source, and calibrate it into `folder` as `coil2coil train` would."""
    shutil.rmtree(folder, ignore_errors=True)  # A stopped attempt may have replaced some of its labels already.
    folder.mkdir(parents=True)
    keeps_own_coils = is_raw(source) and not noise.coils
    phase_spread = None if keeps_own_coils else PHASE_SPREAD
    settings = SimulationSettings(
        sigma=noise.sigma,
        coils=(n_coils, n_coils),
        max_correlation=noise.correlation,
        n_slices=0,
        copies=1,
        brain=True,
        phase_spread=0 if noise.in_phase else phase_spread,
        seed=seed,
    )
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            if is_raw(source) and noise.coils:
                source = _write_sum_of_squares(source, Path(scratch, "magnitude.nii"))
            simulated = next(simulate([source], Path(scratch), settings))
            _write_brain(truth_files(simulated.path)[LabelImage.CLEAN], folder / BRAIN_NAME)
            (scan,) = prepare_scans([simulated.path], folder, mask=folder / BRAIN_NAME, workers=1).scans
            facts = SimulationFacts(
                coils=scan.slice(0).images.shape[0],
                snr=simulated.snr,
                correlation=simulated.max_correlation,
                halves=halves_correlation(scan.slice(int(np.argmax(scan.usable)))),
                excess=_replace_second_copy(scan, simulated, np.random.default_rng([seed, 1])),
            )
            if noise.exact:
                _replace_estimates_by_truth(scan, simulated)
            stored = {"entry": scan.source, **asdict(facts)}
        except InputError as error:
            stored = {"skipped": str(error).split(": ", 1)[-1]}  # This leaves out the file's name.
    with atomic_write(folder / FACTS_NAME) as stream:
        stream.write(json.dumps(stored).encode())


def halves_correlation(coils: CoilSlice) -> float:
    """Return the noise correlation σ²_JK / √(σ²_J·σ²_K) of two random halves of the coils, averaged over the tissue."""
    rng = np.random.default_rng(0)
    maps = coils.maps[:, coils.mask]
    covariance = coils.covariance / np.trace(coils.covariance).real
    correlations = []
    for _ in range(N_SPLITS):
        variance_j, variance_k, covariance_jk = noise_moments(maps, covariance, *split_coils(len(maps), rng))
        correlations.append(covariance_jk / np.sqrt(variance_j * variance_k))
    return float(np.mean(correlations))


def _replace_second_copy(scan: CachedScan, simulated: SimulatedFile, rng: np.random.Generator) -> float:
    """Replace the optimally combined second copy by one that is combined as in the paper.

    Returns:
        The new copy's noise variance in tissue over the old one's.
    """
    truth = simulated.truth
    indices = range(scan.n_slices)

    def noise_variance(stack: np.ndarray) -> float:
        return (stack - np.abs(truth.images))[truth.tissue].var()

    optimal = np.stack([scan.label(LabelImage.SECOND, index) for index in indices])
    plain = np.abs(
        [coil_inner_product(truth.maps[index], truth.noisy(index, simulated.covariance, rng)) for index in indices]
    )
    write_label(scan.folder, LabelImage.SECOND, plain)
    return float(noise_variance(plain) / noise_variance(optimal))


def _replace_estimates_by_truth(scan: CachedScan, simulated: SimulatedFile) -> None:
    """Rewrite a scan's slices with the simulation's true maps and covariance."""
    with tempfile.TemporaryDirectory(dir=scan.folder) as scratch:
        slices = (
            replace(coils, maps=maps, covariance=simulated.covariance)
            for coils, maps in zip(scan, simulated.truth.maps, strict=True)
        )
        write_volume(Path(scratch), scan.volume, slices)
        for path in Path(scratch).iterdir():
            path.replace(scan.folder / path.name)


def _write_sum_of_squares(source: Path, target: Path) -> Path:
    """Write a raw scan's sum of squares, over which any number of coils can be laid, and return its file."""
    scan = read_scan(source)
    if scan.spacing is None:
        raise InputError("its header gives no voxel size")
    stack = np.stack([np.linalg.norm(to_images(scan.read(0, index).kspace), axis=0) for index in range(scan.n_slices)])
    save_nifti(target, millimetre_image(stack.T, list(scan.spacing[::-1])))
    return target


def _write_brain(clean: Path, target: Path) -> None:
    """Find the brain in a clean image, and write its mask on the same grid."""
    image = nibabel.load(clean)
    steps = voxel_steps(image.header)
    voxel_size = None if steps is None else tuple(np.linalg.norm(steps, axis=0)[::-1])
    brain = brain_mask(np.asarray(image.dataobj).T, voxel_size).T
    save_nifti(target, nibabel.Nifti1Image(brain, None, image.header, dtype=np.uint8))
