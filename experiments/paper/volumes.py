"""Sources with the paper's noise added, calibrated as `coil2coil train` would, and kept on disk."""

import json
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import nibabel
import numpy as np

from coil2coil.coils.brain import brain_mask
from coil2coil.coils.fourier import to_images
from coil2coil.coils.pairs import noise_moments, split_coils
from coil2coil.coils.sense import inner
from coil2coil.coils.slices import CoilSlice
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.formats.nifti import voxel_steps
from coil2coil.raw.fingerprint import truth_files
from coil2coil.raw.readers import is_raw, read_scan
from coil2coil.simulation.raw_files import Simulated, Simulation, simulate
from coil2coil.training.cache import prepare
from coil2coil.training.data.cache_entry import CachedScan, LabelImage, read_entry, write_label, write_volume
from experiments.paper.corpus import Corpus, millimetre_image, save_nifti
from experiments.paper.design import Noise

COILS = (12, 20)
PHASE_SPREAD = 1.4
"""Gives the two halves' noise the correlation that it has in a real 16-coil head array: 0.2."""


@dataclass(frozen=True)
class Volume:
    number: int
    """Its place among the corpus's sources."""
    contrast: str
    scan: CachedScan
    n_slices: int
    """Without the top ones that are left out."""
    facts: dict[str, float]

    def brain(self) -> np.ndarray:
        """Bool (n_slices, rows, cols), found in the clean image."""
        return np.asarray(nibabel.load(self.scan.folder.parent / "brain.nii").dataobj).T[: self.n_slices] > 0


class Store:
    """Makes each set of volumes on first use."""

    def __init__(self, corpus: Corpus, folder: Path, jobs: int) -> None:
        self.corpus, self.folder, self.jobs = corpus, folder, jobs

    def volumes(self, noise: Noise | None, people: str) -> list[Volume]:
        scans = self._simulated(noise, people) if noise else self._real()
        if not scans:
            raise InputError(f"none of the {people} scans can be used at {noise}; see the lines above")
        return [
            Volume(number, contrast, scan, max(0, scan.n_slices - self.corpus.n_top_slices), facts)
            for number, contrast, scan, facts in scans
        ]

    def drop(self, noise: Noise | None) -> None:
        shutil.rmtree(self.folder / str(noise or "real"), ignore_errors=True)

    def _real(self) -> list[tuple]:
        prepared = prepare(self.corpus.real, self.folder / "real", mask=self.corpus.real_mask, workers=self.jobs)
        for _, reason in prepared.skipped:
            print(f"skipped a real scan: {reason}")
        return [(number, "", scan, {}) for number, scan in enumerate(prepared.scans)]

    def _simulated(self, noise: Noise, people: str) -> list[tuple]:
        """A volume keeps its seed at every setting, so that only what is varied changes."""
        sources = self.corpus.sources[people]
        first_seed = 1_000_000 * list(self.corpus.sources).index(people)
        spread = np.random.default_rng(first_seed).permutation(np.geomspace(*COILS, len(sources)).round().astype(int))
        folders = [self.folder / str(noise) / people / str(number) for number in range(len(sources))]
        scaled = replace(noise, sigma=noise.sigma * self.corpus.noise_scale)
        joblib.Parallel(self.jobs)(
            joblib.delayed(_make)(source.path, folder, scaled, noise.coils or int(spread[number]), first_seed + number)
            for number, (source, folder) in enumerate(zip(sources, folders, strict=True))
            if not (folder / "facts.json").exists()
        )
        scans = []
        for number, (source, folder) in enumerate(zip(sources, folders, strict=True)):
            facts = json.loads((folder / "facts.json").read_text())
            if "skipped" in facts:
                print(f"skipped {people} volume {number}: {facts['skipped']}")
            else:
                scans.append((number, source.contrast, read_entry(folder / facts.pop("entry"))[0], facts))
        return scans


def _make(source: Path, folder: Path, noise: Noise, n_coils: int, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    spread = 0 if noise.in_phase else None if is_raw(source) and not noise.coils else PHASE_SPREAD
    settings = Simulation(
        sigma=noise.sigma, coils=(n_coils, n_coils), max_correlation=noise.correlation, n_slices=0, copies=1,
        brain=True, phase_spread=spread, seed=seed,
    )  # fmt: skip
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            start = _magnitude(source, Path(scratch)) if noise.coils and is_raw(source) else source
            made = next(simulate([start], Path(scratch), settings))
            _write_brain(truth_files(made.path)["clean"], folder / "brain.nii")
            (scan,) = prepare([made.path], folder, mask=folder / "brain.nii", workers=1).scans
            facts = {"entry": scan.source, "coils": made.shape[1], "snr": made.snr, "correlation": made.max_correlation}
            facts["halves"] = halves_correlation(scan.slice(int(np.argmax(scan.usable))))
            facts["excess"] = _put_second(scan, made, np.random.default_rng([seed, 1]))
            if noise.exact:
                _put_truth(scan, made)
        except InputError as error:
            facts = {"skipped": str(error).split(": ", 1)[-1]}  # without the file's name
    with atomic_write(folder / "facts.json") as stream:
        stream.write(json.dumps(facts).encode())


def halves_correlation(coils: CoilSlice) -> float:
    """Of the noise in two halves of the coils: the mean over the tissue and twenty splits."""
    rng, maps, covariance = np.random.default_rng(0), coils.maps[:, coils.mask], coils.covariance
    splits = (split_coils(len(maps), rng) for _ in range(20))
    moments = (noise_moments(maps, covariance / np.trace(covariance).real, *halves) for halves in splits)
    return float(np.mean([shared / np.sqrt(j * k) for j, k, shared in moments]))


def _put_second(scan: CachedScan, made: Simulated, rng: np.random.Generator) -> float:
    """The second copy, combined as in the paper. Returns its noise variance over the optimal combination's."""
    truth, indices = made.truth, range(scan.n_slices)
    plain = np.abs([inner(truth.maps[index], truth.noisy(index, made.covariance, rng)) for index in indices])
    errors = [(stack - np.abs(truth.images))[truth.tissue] for stack in (plain, np.stack([*map(scan.second, indices)]))]
    write_label(scan.folder, LabelImage.SECOND, plain)
    return float(errors[0].var() / errors[1].var())


def _put_truth(scan: CachedScan, made: Simulated) -> None:
    with tempfile.TemporaryDirectory(dir=scan.folder) as scratch:
        pairs = zip(scan, made.truth.maps, strict=True)
        write_volume(Path(scratch), 0, (replace(coils, maps=maps, covariance=made.covariance) for coils, maps in pairs))
        for path in Path(scratch).iterdir():
            path.replace(scan.folder / path.name)


def _magnitude(source: Path, folder: Path) -> Path:
    """A raw scan's sum of squares, over which any number of coils can be laid."""
    scan = read_scan(source)
    stack = np.stack([np.linalg.norm(to_images(scan.read(0, i).kspace), axis=0) for i in range(scan.n_slices)])
    if scan.spacing is None:
        raise InputError("its header gives no voxel size")
    save_nifti(folder / "magnitude.nii", millimetre_image(stack.T, list(scan.spacing[::-1])))
    return folder / "magnitude.nii"


def _write_brain(clean: Path, target: Path) -> None:
    image = nibabel.load(clean)
    steps = voxel_steps(image.header)
    voxel_size = None if steps is None else tuple(np.linalg.norm(steps, axis=0)[::-1])
    brain = brain_mask(np.asarray(image.dataobj).T, voxel_size).T
    save_nifti(target, nibabel.Nifti1Image(brain, None, image.header, dtype=np.uint8))
