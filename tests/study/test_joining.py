"""Which inputs are denoised as one series, and the noise level that they are given."""

import json
from unittest import mock

import numpy as np
import pytest
from exports import classic, contents, denoise, phantom, read, refusal, save, save_nifti, voxels

import coil2coil
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.series.series import Result

SHAPE = (2, 32, 32)
VOLUMES = np.stack([np.rint(phantom(SHAPE, 40, seed)).astype("u2") + 1 for seed in range(4)])
SPLIT = ["ORIGINAL", "PRIMARY", "FMRI", "NONE", "ND", "MFSPLIT"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def calls():
    """Puts a function that adds each volume's index in the denoiser's place. Gives each call's denoiser and volumes."""
    found = []

    def add_index(denoiser, series, **_):
        volumes = [series.read(index) for index in range(len(series.volumes))]
        found.append((denoiser, volumes))
        return (Result(volume, volume + index) for index, volume in enumerate(volumes))

    with mock.patch.object(Denoiser, "__call__", add_index):
        yield found


def lengths(calls):
    return [len(volumes) for _, volumes in calls]


def save_volume(folder, volume, number, shift=0, **attributes):
    for z, plane in enumerate(volume):
        save(folder / f"{number}_{z}.dcm", classic(plane, 3 * z + shift, SeriesNumber=number, **attributes))


def data_set(root, names):
    for name, volume in zip(names, np.concatenate([VOLUMES] * 3), strict=False):
        save_nifti(root / f"sub-01/anat/sub-01_{name}.nii", volume.T)
    (root / "dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')
    return root


def test_files_joined_by_hand_give_what_one_array_gives(tmp_path):
    for number, volume in zip((1, 2, 10, 11), VOLUMES, strict=True):
        save_nifti(tmp_path / f"in/t{number}.nii", volume.T)
    denoise("in", "out", "--together")
    written = np.stack([voxels(f"out/t{number}.nii") for number in (1, 2, 10, 11)], -1)
    np.testing.assert_allclose(written, coil2coil.denoise(VOLUMES.T, voxel_size=(1, 1, 3)), atol=0.01)
    assert "other settings" in denoise("in", "out", code=1).err


def test_only_what_shares_a_grid_is_joined_and_the_user_hears_of_the_rest(tmp_path, calls):
    for name, size in (("a", 1), ("b", 1.001), ("c", 2)):
        save_nifti(tmp_path / f"in/{name}.nii", VOLUMES[0].T, np.diag([size, 1, 3, 1]))
    assert [one["input"] for one in denoise("in", "out", "--together", "--json").summary["warnings"]] == ["c.nii"]
    assert lengths(calls) == [2, 1]
    assert "share a grid" in refusal("in", "two", "--together", "--exclude", "b")
    assert "contradict" in refusal("in", "two", "--together", "--separately")


def test_dicom_series_joined_by_hand_keep_their_own_series_and_their_patients_apart(tmp_path, calls):
    for number, description in enumerate(["t1", "t2", "flair"], 1):
        save_volume(tmp_path / "in", VOLUMES[number], number, SeriesDescription=description)
    save_volume(tmp_path / "in", VOLUMES[0], 4, PatientID="other")
    denoise("in", "apart")
    denoise("in", "out", "--together")
    assert lengths(calls) == [1, 1, 1, 1, 3, 1]
    outputs = [read(tmp_path / f"out/{number}_0.dcm") for number in (1, 2, 3)]
    assert [one.SeriesDescription for one in outputs] == ["t1 denoised", "t2 denoised", "flair denoised"]
    assert len({one.SeriesInstanceUID for one in [*outputs, read("apart/1_0.dcm")]}) == 4
    np.testing.assert_array_equal([one.pixel_array for one in outputs], VOLUMES[1:, 0] + np.arange(3)[:, None, None])


@pytest.mark.parametrize(
    ("numbers", "times", "attributes", "expected"),
    [
        ([7001, 7002, 7004, 8001], None, {"ImageType": SPLIT}, [3, 1]),
        ([5, 6, 7, 8], ["235950", "235955", "000000", "000005"], {}, [4]),
        ([5, 7, 9, 11], ["100000", "100200", "100400", "103000"], {"SeriesDescription": "vibe_TT={}.5s"}, [3, 1]),
        ([5, 6, 7, 8], None, {"AcquisitionNumber": "{}"}, [4]),
        ([5, 6, 7, 8], ["100000", "100400", "100800", "101200"], {}, [1] * 4),  # a test and its retests
        ([5, 6, 7, 8], None, {}, [1] * 4),
        ([5, 6, 20, 21], ["100000", "100005", "100010", "100015"], {}, [1] * 4),
        ([5, 6, 7, 8], ["100000", "100005", "100010", "100015"], {"FlipAngle": "{}"}, [1] * 4),
    ],
)
def test_only_what_is_plainly_one_run_is_joined_unasked(tmp_path, calls, numbers, times, attributes, expected):
    for volume, number, time in zip(VOLUMES, numbers, times or [None] * 4, strict=True):
        own = {key: value.format(number) if isinstance(value, str) else value for key, value in attributes.items()}
        save_volume(tmp_path / "in", volume, number, AcquisitionTime=time, **own)
    denoise("in", "out")
    assert sorted(lengths(calls), reverse=True) == expected
    calls.clear()
    denoise("in", "apart", "--separately")
    assert lengths(calls) == [1] * 4


def test_a_run_that_has_lost_its_first_time_point_keeps_its_outputs(tmp_path, calls):
    for index, volume in enumerate(VOLUMES):
        save_volume(tmp_path / f"in/{index}", volume, 7001 + index, ImageType=SPLIT)
    denoise("in", "out")
    before = contents(tmp_path / "out")
    for path in tmp_path.glob("in/0/*"):
        path.unlink()
    assert denoise("in", "out", "--json").summary["counts"]["already_done"] == 6
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["flip-1_VFA", "flip-2_VFA", "run-2_flip-1_VFA"], [2, 1]),
        (["inv-1_IRT1", "inv-2_IRT1", "inv-10_IRT1", "T1w"], [3, 1]),
        (["mt-off_MTR", "mt-on_MTR", "flip-1_mt-on_MTS"], [2, 1]),
        (
            ["acq-MTw_echo-1_flip-1_mt-on_MPM", "acq-PDw_echo-1_flip-1_mt-off_MPM", "acq-T1w_echo-2_flip-2_mt-off_MPM"],
            [3],
        ),
        (["run-1_T1w", "run-2_T1w", "acq-a_flip-1_VFA", "acq-b_flip-2_VFA"], [1] * 4),
    ],
)
def test_a_bids_collection_is_one_series(tmp_path, calls, names, expected):
    denoise(data_set(tmp_path / "in", names), "out")
    assert sorted(lengths(calls), reverse=True) == expected
    assert len(list(tmp_path.glob("out/sub-01/anat/*.nii"))) == len(names)


def noise_scan(sigma, seed=0, n_volumes=4):
    return np.hypot(*np.random.default_rng(seed).normal(0, sigma, (2, *SHAPE[::-1], n_volumes))).astype("f4")


@pytest.mark.parametrize("kind", ["number", "map", "scan", "dicom scan"])
def test_the_noise_level_can_be_given_in_every_form(tmp_path, calls, kind):
    save_nifti(tmp_path / "in/t1.nii", VOLUMES[0].T)
    options = {
        "number": ["--noise-level", "40"],
        "map": ["--noise-level", "in/n.nii"],
        "scan": ["--noise-scan", "in/n.nii"],
    }
    if kind == "dicom scan":
        for index, volume in enumerate(np.rint(noise_scan(40)).T.astype("u2")):
            save_volume(tmp_path / f"in/n/{index}", volume, 9, TemporalPositionIdentifier=index)
    elif kind != "number":
        save_nifti(tmp_path / "in/n.nii", noise_scan(40) if kind == "scan" else np.full(SHAPE[::-1], 40, "f4"))
    denoise("in", "out", "--keep-floor", *options.get(kind, ["--noise-scan", "in/n"]))
    ((denoiser, _),) = calls
    assert denoiser.keep_floor
    assert denoiser.noise_level.sigma.mean() == pytest.approx(40, rel=0.04)
    assert set(contents(tmp_path / "out")) == {"t1.nii"}
    assert "other settings" in denoise("in", "out", "--keep-floor", "--noise-level", 41, "--include", "t1", code=1).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--noise-level", "-3"], "positive"),
        (["--noise-level", "nan"], "positive"),
        (["--noise-level", "1,5"], "a number"),
        (["--noise-scan", "missing.nii"], "exists"),
        (["--noise-level", "3", "--noise-scan", "t1.nii"], "leave one out"),
    ],
)
def test_a_wrong_noise_level_gets_one_line(tmp_path, options, cause):
    assert cause in refusal(save_nifti(tmp_path / "t1.nii"), "out.nii", *options)


def test_a_norf_scan_serves_its_own_run_and_counts_in_its_identity(tmp_path, calls):
    folder = data_set(tmp_path / "in", ["T1w"]) / "sub-01/func"
    for name in ("run-1_bold", "run-2_bold", "run-1_sbref"):
        save_nifti(folder / f"sub-01_task-a_{name}.nii", VOLUMES.T)
    for sigma, n_denoised in ((40, 4), (20, 1)):
        calls.clear()
        save_nifti(folder / "sub-01_task-a_run-1_noRF.nii.gz", noise_scan(sigma))
        summary = denoise("in", "out", "--json").summary
        assert (summary["counts"]["denoised"], summary["counts"]["skipped"]) == (n_denoised, 1)
        (level,) = [denoiser.noise_level for denoiser, _ in calls if denoiser.noise_level]
        assert level.sigma.mean() == pytest.approx(sigma, rel=0.04)
    assert [one["description"] for one in summary["series"] if "noRF" in json.dumps(one["notes"])] == [
        "sub-01_task-a_run-1_bold"
    ]
    denoise("in", "told", "--noise-level", 30, "--include", "run-1_bold")
    assert calls[-1][0].noise_level.sigma == 30


def test_a_norf_scan_that_cannot_be_used_fails_nothing(tmp_path, calls):
    save_nifti(tmp_path / "in/sub-01_task-a_bold.nii", VOLUMES.T)
    save_nifti(tmp_path / "in/sub-01_task-a_noRF.nii", 0 * noise_scan(40))
    (notes, _) = (one["notes"] for one in denoise("in", "out", "--json").summary["series"])
    assert any("noRF scan was left out" in note for note in notes)
    assert calls[0][0].noise_level is None


@pytest.mark.parametrize("n_volumes", [1, 2])
def test_only_a_series_of_volumes_is_noted_as_one(tmp_path, calls, n_volumes):
    for index in range(n_volumes):
        save_volume(tmp_path / f"in/{index}", VOLUMES[index], 7, ScanningSequence="EP", AcquisitionNumber=index)
    (series,) = denoise("in", "out", "--json").summary["series"]
    assert any("a series of volumes" in note for note in series["notes"]) == (n_volumes > 1)
