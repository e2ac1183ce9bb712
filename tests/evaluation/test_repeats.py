import json

import nibabel
import numpy as np
import pytest
from exports import save_nifti, save_series
from repeats import acquire, anatomy, series
from scans import lines, mrd_xml, phantom, run, write_fastmri, write_mrd
from scipy import fft

import coil2coil
from coil2coil.evaluation.repeats.discovery import find_repeats
from coil2coil.evaluation.repeats.matching import Mismatch, match_repeats

VOXEL = (2, 1, 1)


def groups(*sources):
    return [[candidate.name for candidate in group.candidates] for group in find_repeats(sources).groups]


@pytest.mark.parametrize(
    "motion", [{"shift": (0, 0.5, 0.5)}, {"shift": (0.4, 0, 0)}, {"shift": (0, -2.5, 1.3), "degrees": 1.5}]
)
def test_a_reference_is_the_inputs_own_truth_however_the_other_repeat_moved(motion):
    truths = [anatomy((8, 64, 64)), 1.3 * anatomy((8, 64, 64), **motion)]
    volumes = [acquire(truths[0], 0, 3), acquire(truths[1], 1, 1.3 * 3)]
    (matched,), _ = match_repeats(volumes, VOXEL)
    for pair, truth, volume, sigma in zip(matched.pairs, truths, volumes, (3, 1.3 * 3), strict=True):
        np.testing.assert_array_equal(pair.input, volume)
        assert pair.mask.sum() > 0.6 * (truth > 30).sum()
        error = (pair.reference - truth)[pair.mask]
        assert error.std() == pytest.approx(sigma * pair.noise_ratio**0.5, rel=0.04)
        assert pair.noise_ratio > 0.85  # linear interpolation by half a voxel leaves 0.5 on each axis
        assert abs(np.corrcoef(error, (volume - truth)[pair.mask])[0, 1]) < 0.03


def test_a_region_that_changed_is_left_out_and_the_rest_kept():
    later = anatomy()
    later[:, 14:22, 36:44] += 40
    (matched,), _ = match_repeats([acquire(anatomy(), 0), acquire(later, 1)], VOXEL)
    assert not any(pair.mask[:, 14:22, 36:44].any() for pair in matched.pairs)
    assert matched.changed_share < 0.2


def test_copies_other_contrasts_and_empty_volumes_are_no_repeats():
    first, other_contrast = acquire(anatomy(), 0), acquire(np.where(anatomy() > 5, 160 - anatomy(), 0), 2)
    volumes = [0 * first, other_contrast, first, 2 * first, acquire(anatomy(), 1), 0 * first]
    (matched,), left_out = match_repeats(volumes, VOXEL)
    assert matched.members == (2, 4)
    assert left_out == {0: Mismatch.NO_TISSUE, 1: Mismatch.CHANGED, 3: Mismatch.COPY, 5: Mismatch.NO_TISSUE}


def test_zero_filled_and_masked_repeats_are_kept_whole():
    volumes = [fft.idctn(fft.dctn(one, axes=(1, 2)), s=(192, 192), axes=(1, 2)) for one in series(shape=(2, 64, 64)).T]
    for volume in volumes:
        volume[:, :50], volume[0, 100, 100] = 0, np.nan
    (matched,), _ = match_repeats(volumes, VOXEL)
    assert matched.changed_share < 0.05
    assert not matched.pairs[0].mask[:, :50].any()
    assert np.isfinite(matched.pairs[0].reference).all()


def test_a_slice_that_one_repeat_lacks_does_not_disturb_the_others():
    truth = anatomy((6, 64, 64))
    volumes = [acquire(truth, seed) for seed in range(2)]
    volumes[1][2] = 0
    (matched,), _ = match_repeats(volumes, VOXEL)
    pair = matched.pairs[0]
    assert not pair.mask[2].any()
    assert matched.motion_voxels < 0.2
    assert (pair.reference - truth)[pair.mask].std() < 10.5


@pytest.mark.parametrize("n_repeats", [2, 4])
def test_the_gain_is_the_true_one(n_repeats):
    truths = [anatomy(shift=(0, 0.5 * n, 0)) for n in range(n_repeats)]
    volumes = [acquire(truth, seed) for seed, truth in enumerate(truths)]
    score = coil2coil.evaluate([volume.T for volume in volumes], repeats=True)
    (matched,), _ = match_repeats(volumes, None)
    results = [coil2coil.denoise(volume.T, noise_map=True) for volume in volumes]
    masks = np.stack([pair.mask for pair in matched.pairs])
    denoised, noise = (np.stack([one.T for one in part]) for part in zip(*results, strict=True))
    true_gain = 10 * np.log10(10**2 / np.mean((denoised - truths)[masks] ** 2))
    assert abs(score.gain_db - true_gain) < 3 * score.gain_db_error < 1
    assert score.averages == pytest.approx(10 ** (true_gain / 10), rel=0.15)
    assert score.noise_map_ratio == pytest.approx(np.sqrt(np.mean(noise[np.array(truths) > 50] ** 2)) / 10, rel=0.05)


def test_two_reconstructions_of_one_acquisition_are_refused():
    volume = series(1)[..., 0]
    with pytest.raises(coil2coil.InputError, match="one acquisition"):
        coil2coil.evaluate([volume, np.rint(volume)], repeats=True)


def test_runs_in_a_bids_data_set_are_found_and_listed(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    names = ["sub-01_run-1_T1w", "sub-01_run-2_T1w", "sub-01_run-3_T1w", "sub-01_run-1_T2w", "sub-02_run-1_T1w"]
    for seed, name in enumerate(names):
        path = save_nifti(tmp_path / name[:6] / "anat" / f"{name}.nii", acquire(anatomy(), seed).T)
        path.with_suffix(".json").write_text(json.dumps({"EchoTime": 0.01 if seed == 2 else 0.003}))
    result = json.loads(run("evaluate", tmp_path, "--repeats", "--json"))
    assert [name[-20:-4] for name in result["repeats"]] == names[:2]
    said = run("evaluate", tmp_path, "--repeats", stream="err")
    assert said.count("nothing else has its protocol and geometry") == 3


def test_dicom_series_are_found_by_protocol_and_give_what_their_volumes_give(tmp_path):
    volumes = np.rint(series(3).T).astype(np.uint16)
    for number, (volume, repetition_time) in enumerate(zip(volumes, (500, 500, 900), strict=True), 1):
        folder = tmp_path / "Quixote_Alonso" / str(number)
        save_series(folder, volume, SeriesNumber=number, RepetitionTime=repetition_time)
    result = json.loads(run("evaluate", tmp_path, "--repeats", "--json"))
    assert [name[-10:] for name in result["repeats"]] == ["(series 1)", "(series 2)"]
    assert "Quixote" not in run("evaluate", tmp_path, "--repeats") + run(
        "evaluate", tmp_path, "--repeats", stream="err"
    )
    image = nibabel.Nifti1Image(volumes[:2].T, np.diag([-1, -1, 3, 1]))
    assert result["gain_db"] == pytest.approx(coil2coil.evaluate(image, repeats=True).gain_db, abs=0.01)


def test_only_the_unweighted_volumes_of_a_diffusion_scan_are_repeats(tmp_path):
    path = save_nifti(tmp_path / "dwi.nii", series(4))
    (tmp_path / "dwi.bval").write_text("0 1000 1000 5\n")
    assert groups(path) == [[f"{path}, volume 0", f"{path}, volume 3"]]


@pytest.mark.parametrize("counter", ["average", "repetition"])
def test_raw_averages_and_repetitions_are_repeats_and_echoes_are_not(tmp_path, counter):
    readouts = [
        readout
        for repeat, echo in np.ndindex(2, 2)
        for readout in lines(phantom(4, snr=12, seed=2 * repeat + echo).kspace, contrast=echo, **{counter: repeat})
    ]
    path = write_mrd(tmp_path / "scan.h5", readouts, mrd_xml((64, 64, 1)))
    results = json.loads(run("evaluate", path, "--repeats", "--json"))
    assert [len(result["repeats"]) for result in results] == [2, 2]
    assert all(result["gain_db"] > 3 for result in results)


def test_m4raws_files_are_grouped_by_person_and_contrast(tmp_path):
    for name in ("2022_T101", "2022_T102", "2022_T201", "2022_T202", "2023_T101"):
        write_fastmri(tmp_path / f"{name}.h5", phantom(4).kspace[None], "")
    found = [[name[-12:-3] for name in group] for group in groups(tmp_path)]
    assert found == [["2022_T101", "2022_T102"], ["2022_T201", "2022_T202"]]


def test_a_mask_limits_the_score(tmp_path):
    mask = np.zeros((64, 64, 4), np.uint8)
    mask[20:44, 20:30] = 1
    path = save_nifti(tmp_path / "scan.nii", series())
    score = coil2coil.evaluate(path, repeats=True, mask=save_nifti(tmp_path / "roi.nii", mask))
    assert 0.9 * mask.sum() < score.n_voxels <= mask.sum()


def test_what_holds_no_repeats_gets_the_remedy(tmp_path):
    one, twice = (save_nifti(tmp_path / f"{n}" / "scan.nii", series(n)) for n in (1, 2))
    assert "found no repeats" in run("evaluate", one, "--repeats", fails=True)
    assert "pass --repeats" in run("evaluate", twice, fails=True)
    assert "a copy" in run("evaluate", save_nifti(one, np.repeat(series(1), 2, -1)), "--repeats", fails=True)
    twice.write_bytes(twice.read_bytes()[:2000])
    assert "truncated" in run("evaluate", twice, "--repeats", fails=True)
