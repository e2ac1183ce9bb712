import numpy as np
import pytest
from scans import accelerated, phantom, read_cfl, scan_of, tool, write_cfl

from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.readers import read_scan


def agreement(maps, others, where):
    return np.abs(np.sum(maps.conj() * others, 0))[where] / np.linalg.norm(others, axis=0)[where]


@pytest.mark.parametrize(("n_coils", "shape", "snr"), [(2, (64, 64), 30), (7, (97, 75), 8), (32, (48, 130), 100)])
def test_maps_are_true_unit_smooth_and_uncropped(n_coils, shape, snr):
    case = phantom(n_coils, *shape, snr)
    maps = Calibrator(scan_of(case.kspace)).calibrate(0, 0).slice.maps
    inside = case.truth > 0.3
    assert agreement(maps, case.maps, inside).min() > 0.99
    assert np.linalg.norm(maps, axis=0) == pytest.approx(1, abs=1e-5)
    assert np.linalg.norm(np.diff(maps, axis=1), axis=0)[inside[1:] & inside[:-1]].max() < 0.15


def test_maps_from_calibration_lines_and_from_an_echo_off_centre():
    case = phantom(8, 96, 96)
    for kspace in accelerated(case.kspace, 3, 1), np.roll(case.kspace, (19, -14), (1, 2)):
        maps = Calibrator(scan_of(kspace)).calibrate(0, 0).slice.maps
        assert agreement(maps, case.maps, case.truth > 0.3).min() > 0.99


def against_bart(scan, folder):
    calibrator = Calibrator(scan)
    ours = calibrator.calibrate(0, 0)
    write_cfl(folder / "k", np.moveaxis(scan.read(0, 0).kspace, 0, -1)[:, :, None])
    tool("bart", "ecalib", "-m1", "-c0", "k", "maps", cwd=folder)
    return agreement(ours.slice.maps, np.moveaxis(read_cfl(folder / "maps"), -1, 0), ours.tissue)


def test_agrees_with_bart_on_its_phantom(tmp_path):
    tool("bart", "phantom", "-k", "-s8", "-x96", "clean", cwd=tmp_path)
    tool("bart", "noise", "-s1", "-n100", "clean", "noisy", cwd=tmp_path)
    assert np.quantile(against_bart(read_scan(tmp_path / "noisy.cfl"), tmp_path), 0.01) > 0.99


@pytest.mark.parametrize("name", ["brain_7ch_images.npz", "bottle_4ch_rep1.dat", "brain_16ch.dat"])
def test_agrees_with_bart_on_real_scans(data, tmp_path, name):
    overlap = against_bart(read_scan(data / "raw" / name), tmp_path)
    assert overlap.mean() > 0.998
    assert (overlap > 0.99).mean() > 0.98
