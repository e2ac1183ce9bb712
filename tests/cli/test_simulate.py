import nibabel as nib
import numpy as np
import pytest
from scans import anatomy, error, ifft, phantom, run

from coil2coil.coils.training_pairs import paper_pair
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.readers import read_scan
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.simulation.raw_file_settings import SimulationSettings
from coil2coil.simulation.raw_files import simulate
from coil2coil.training.data.cache import prepare_scans

AFFINE = np.array([[-2, 0, 0, 50], [0, 1.5, 0, -70], [0, 0, 3, 9], [0, 0, 0, 1.0]])
VOLUME = (anatomy(80, 96)[..., None] * np.arange(100, 105)).astype("f4")


@pytest.fixture
def volume(tmp_path):
    nib.save(nib.Nifti1Image(VOLUME, AFFINE), tmp_path / "head.nii.gz")
    return tmp_path / "head.nii.gz"


def test_the_files_span_the_ranges_and_training_finds_their_truth(volume, tmp_path):
    run("simulate", volume, "-o", tmp_path / "sim", "--slices", 2)
    prepared = prepare_scans([tmp_path / "sim"], tmp_path / "cache", workers=1)
    assert (sorted(scan.shape[1] for scan in prepared.scans), prepared.skipped) == ([4, 8, 16, 32], [])
    snrs = []
    for scan in prepared.scans:
        clean, tissue = scan.clean(1), scan.clean(1) > 30
        first, second = (np.abs(scan.slice(1).combined()) - clean)[tissue], (scan.second(1) - clean)[tissue]
        assert (scan.n_slices, scan.voxel_size) == (2, (3, 1.5, 2))
        assert second.std() == pytest.approx(first.std(), rel=0.08)
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.06
        snrs.append(clean[tissue].mean() / first.std())
    assert (min(snrs), max(snrs)) == pytest.approx((3, 40), rel=0.08)


def test_the_reconstruction_lies_on_the_source(volume, tmp_path):
    run("simulate", volume, "-o", tmp_path, "--copies", 1, "--snr", 200, "--coils", 5, "--slices", 2)
    run("denoise", tmp_path / "head_000.h5", "-o", tmp_path / "out.nii", "--strength", 0)
    result, clean = nib.load(tmp_path / "out.nii"), nib.load(tmp_path / "head_000_clean.nii.gz")
    first = round((np.linalg.inv(AFFINE) @ result.affine)[2, 3])
    assert result.affine == pytest.approx(clean.affine)
    assert clean.get_fdata() == pytest.approx(VOLUME[..., first : first + 2], abs=1e-3)
    assert error(result.get_fdata(), clean.get_fdata()) < 0.007


def test_a_seed_replays_and_nothing_is_replaced_unasked(volume, tmp_path):
    def kspace(*options):
        run("simulate", volume, "-o", tmp_path, "--copies", 1, "--slices", 1, *options)
        return read_scan(tmp_path / "head_000.h5").read(0, 0).kspace

    first = kspace()
    assert "--overwrite" in run("simulate", volume, "-o", tmp_path, fails=True)
    assert np.array_equal(first, kspace("--overwrite"))
    assert len({each.tobytes() for each in (first, *(kspace("--overwrite", "--seed", n) for n in (1, 2)))}) == 3


def test_the_papers_noise_on_a_raw_scans_own_coils(tmp_path):
    case = phantom(5, 128, 128, snr=500)
    np.save(tmp_path / "scan.npy", case.kspace * np.array([1, 2, 1, 3, 1], "f4")[:, None, None])
    run("simulate", tmp_path / "scan.npy", "-o", tmp_path / "sim", "--sigma", 0.5, "--copies", 1)
    images = ifft(read_scan(tmp_path / "sim/scan_000.h5").read(0, 0).kspace)
    clean, tissue = case.clean * np.array([1, 2, 1, 3, 1])[:, None, None], case.truth > 0.3
    added = (images - clean)[:, tissue]
    assert added.real.std(1) == pytest.approx(0.5 * np.abs(clean[:, tissue]).mean(1) / np.sqrt(2), rel=0.05)
    between = np.corrcoef(added.real)[np.triu_indices(5, 1)]
    assert -0.04 < between.min() < 0.1 < between.max() < 0.24


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--snr", "9:3"], "low to high"),
        (["--snr", "high"], "--snr takes one positive number"),
        (["--coils", 1], "--coils must be from 2"),
        (["absent.nii"], "absent.nii: no such file"),
    ],
)
def test_a_mistake_writes_nothing(volume, tmp_path, options, cause):
    assert cause in run("simulate", volume, *options, "-o", tmp_path / "sim", fails=True)
    assert not (tmp_path / "sim").exists()


@pytest.mark.parametrize(("spread", "low", "high"), [(None, -0.2, 0.2), (0, 0.4, 0.7)])
def test_correlated_channels_correlate_the_halves_only_where_the_coils_are_in_phase(spread, low, high, tmp_path):
    nib.save(nib.Nifti1Image(np.pad(head_phantom(1, 64).T, [(16, 16)] * 2 + [(0, 0)]), np.eye(4)), tmp_path / "h.nii")
    settings = SimulationSettings(snr=(20, 20), coils=(12, 12), max_correlation=0.5, copies=1, phase_spread=spread)
    (coils,) = calibrate(read_scan(next(simulate([tmp_path / "h.nii"], tmp_path, settings)).path))
    clean, found = nib.load(tmp_path / "h_000_clean.nii.gz").get_fdata().T[0], []
    for seed in range(10):
        pair = paper_pair(coils, np.random.default_rng(seed), decorrelate=False)
        errors = pair.input - pair.input_sensitivity * clean, pair.label - pair.label_sensitivity * clean
        found.append(np.corrcoef([each[pair.mask] for each in errors])[0, 1])
    assert low < np.mean(found) < high
