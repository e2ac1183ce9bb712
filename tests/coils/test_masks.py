import nibabel as nib
import numpy as np
import pytest
from scans import fft, phantom, scan_of

from coil2coil.errors import InputError
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.scan import Geometry
from coil2coil.series.brain_extraction import brain_mask


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.mark.parametrize("snr", [4, 20, 500])
def test_the_mask_is_the_object(snr):
    case = phantom(8, 96, 96, snr)
    assert dice(next(calibrate(scan_of(case.kspace))).mask, case.truth > 0.3) > 0.93


def test_a_ghost_is_left_out():
    case = phantom(8, 128, 128, 40)
    ghost = np.zeros_like(case.images)
    ghost[:, 80:88, 60:68] = 0.4 * case.clean[:, 30:38, 60:68] * (-1) ** np.arange(8)
    mask = next(calibrate(scan_of(fft(case.images + ghost)))).mask
    assert not mask[80:88, 60:68].any()
    assert mask[case.truth > 0.3].mean() > 0.9


def test_a_mask_file_limits_the_mask_and_must_fit(tmp_path):
    case, drawn = phantom(4, 64, 80), np.zeros((80, 64, 1), "u1")
    drawn[:40] = 1
    nib.save(nib.Nifti1Image(drawn, None), tmp_path / "left.nii.gz")
    whole, part = (next(calibrate(scan_of(case.kspace), m)).mask for m in ("object", tmp_path / "left.nii.gz"))
    assert whole[:, 40:].any()
    assert np.array_equal(part, whole & (np.arange(80) < 40))
    with pytest.raises(InputError, match="the mask has another size"):
        next(calibrate(scan_of(phantom().kspace), tmp_path / "left.nii.gz"))
    with pytest.raises(InputError, match="object, brain or"):
        next(calibrate(scan_of(case.kspace), "brian"))


def test_a_mask_on_another_grid_is_placed_by_its_position(tmp_path):
    geometry = Geometry(voxel_size=(3, 2, 2), affine=np.diag([2.0, 2, 3, 1]))
    scan = scan_of(phantom(4, 64, 80).kspace, geometry=geometry)
    from_40_to_79_mm = np.eye(4)
    from_40_to_79_mm[0, 3] = 40
    nib.save(nib.Nifti1Image(np.ones((40, 128, 1), "u1"), from_40_to_79_mm), tmp_path / "strip.nii")
    whole, part = (next(calibrate(scan, mask)).mask for mask in ("object", tmp_path / "strip.nii"))
    assert part.any()
    assert np.array_equal(part, whole & (np.arange(80) >= 20) & (np.arange(80) < 40))


def test_the_brain_of_colin27(data):
    head, brain = (
        np.asarray(nib.load(data / "anatomy" / name).dataobj, "f4").T[::3]
        for name in ("test/colin27_t1.nii.gz", "masks/colin27_brain.nii.gz")
    )
    noisy = np.hypot(*(np.random.default_rng(0).normal([head, 0 * head], 10)))
    assert dice(brain_mask(noisy, (3, 1, 1)), brain > 0) > 0.9
    slice = next(calibrate(scan_of(phantom(4, snr=0.2, truth=head[30]).kspace), "brain"))
    assert dice(slice.mask, brain[30] > 0) > 0.9
