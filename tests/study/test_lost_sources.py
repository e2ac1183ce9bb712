"""A scan that has only lost one of its sources keeps its outputs, whatever kind of source that was."""

import numpy as np
import pytest
from exports import contents, denoise, save_nifti
from scans import acquisition, lines, mrd_xml, noise, phantom, write_mrd

CASE = phantom(4, 64, 64, snr=12)


def with_phase(folder):
    save_nifti(folder / "gre.nii", np.abs(CASE.images[0, ..., None]))
    (folder / "gre_ph.json").write_text('{"Units": "rad"}')
    return [save_nifti(folder / "gre_ph.nii", np.angle(CASE.images[0, ..., None]))]


def with_noise_scan(folder):
    save_nifti(folder / "sub-1_task-a_bold.nii", np.abs(CASE.images[0, ..., None]))
    scan = np.abs(noise(CASE.covariance, (64, 64, 1), np.random.default_rng(0))[0])
    return [save_nifti(folder / "sub-1_task-a_noRF.nii", scan)]


def with_coil_images(folder):
    saved = [
        save_nifti(folder / f"gre_c{number}_e1{part}.nii", values[..., None])
        for number, image in enumerate(1000 * CASE.images, 1)
        for part, values in (("", np.abs(image)), ("_ph", np.angle(image)))
    ]
    return saved[-2:]


def with_noise_file(folder):
    def xml(own, more=""):
        about = f"<measurementInformation><measurementID>{own}</measurementID>{more}</measurementInformation>"
        return mrd_xml((64, 64, 1), top=about)

    folder.mkdir()
    needs = "<dependencyType>Noise</dependencyType><measurementID>noise</measurementID>"
    needs = f"<measurementDependency>{needs}</measurementDependency>"
    write_mrd(folder / "scan.h5", lines(CASE.kspace), xml("scan", needs))
    samples = noise(CASE.covariance, (10, 256), np.random.default_rng(0)).swapaxes(0, 1)
    return [
        write_mrd(folder / "noise.h5", [acquisition(one, flags=["NOISE_MEASUREMENT"]) for one in samples], xml("noise"))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("make", [with_phase, with_noise_scan, with_coil_images, with_noise_file])
def test_the_outputs_stay_until_overwrite(tmp_path, make):
    source, out = tmp_path / "in", tmp_path / "out"
    lost = make(source)
    denoise(source, out)
    before = contents(out)
    for path in lost:
        path.unlink()
    assert "files that this run lacks" in denoise(source, out).out
    assert contents(out) == before
    denoise(source, out, "--overwrite")
    assert contents(out) != before
