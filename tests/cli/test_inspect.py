import json

import matplotlib.image
import numpy as np
import pytest
from scans import accelerated, mrd_xml, phantom, run, write_fastmri


def test_the_facts_are_true_and_name_no_patient(tmp_path):
    case = phantom(6, 96, 80, snr=20, correlation=0.25)
    path = write_fastmri(tmp_path / "scan.h5", case.kspace[None], mrd_xml((80, 96, 1)))
    facts = json.loads(run("inspect", path, "--json"))
    precision = np.einsum("cyx,cd,dyx->yx", case.maps.conj(), np.linalg.inv(case.covariance), case.maps).real
    noise_std = np.sqrt(np.mean(0.5 / precision[case.truth > 0.3]))
    assert (facts["n_coils"], facts["matrix"], facts["acceleration"], facts["can_train"]) == (6, [96, 80], 1, True)
    assert (facts["noise_level"], facts["snr"]) == pytest.approx((noise_std, 1 / noise_std), rel=0.04)
    assert facts["correlation_mean"] == pytest.approx(0.25, abs=0.03)

    text = run("inspect", path, "--picture", tmp_path / "look.png")
    assert "air beside the object" in text
    assert "Doe" not in text
    assert matplotlib.image.imread(tmp_path / "look.png").std() > 0.1
    assert "--overwrite" in run("inspect", path, "--picture", tmp_path / "look.png", fails=True)


@pytest.mark.parametrize(("n_coils", "step"), [(1, 1), (3, 2), (8, 3)])
def test_the_picture_and_the_snr_are_those_of_denoise(tmp_path, n_coils, step):
    case = phantom(n_coils, snr=40)
    np.save(tmp_path / "scan.npy", accelerated(case.kspace, step))
    facts = json.loads(run("inspect", tmp_path / "scan.npy", "--json", "--picture", tmp_path / "look.png"))
    summary = json.loads(run("denoise", tmp_path / "scan.npy", "-o", tmp_path / "out.nii", "--json"))
    assert facts["snr"] == pytest.approx(summary["series"][0]["snr"], abs=0.06)
    picture = matplotlib.image.imread(tmp_path / "look.png")[..., 0]
    for row in range(min(n_coils, 2)):  # the reconstruction, and below it the first coil
        panel = picture[30 + 292 * row :, 3:][:256:4, :256:4]
        truth = np.abs(case.clean[0]) if row else case.truth
        assert np.corrcoef(panel.ravel(), truth.ravel())[0, 1] > 0.97


def test_it_says_why_a_scan_cannot_train(tmp_path):
    np.save(tmp_path / "scan.npy", accelerated(phantom(3).kspace, 2))
    text = run("inspect", tmp_path / "scan.npy")
    assert "2-fold accelerated with 25 calibration lines" in text
    assert "no: 2-fold acceleration needs 4 coils" in text
    assert "no such file" in run("inspect", tmp_path / "absent.dat", fails=True)


def test_every_real_scan_is_inspected_and_reconstructed_or_refused(data, tmp_path):
    for path in sorted((data / "raw").glob("*")):
        if path.suffix == ".IMA":
            assert "not a multi-coil raw file" in run("inspect", path, fails=True)
            continue
        facts, refused = json.loads(run("inspect", path, "--json")), "undersampled" in path.name
        said = run("denoise", path, "-o", tmp_path / f"{path.stem}.nii", "--strength", 0, fails=refused)
        assert facts["can_train"] == (tmp_path / f"{path.stem}.nii").exists() == (not refused)
        assert ("12% of k-space" in said) == refused
