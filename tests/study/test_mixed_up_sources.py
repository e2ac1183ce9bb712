"""Sources that are mislabelled, belong to someone else or are in other units do not spoil a result."""

import json

import numpy as np
import pytest
from exports import denoise, phantom, refusal, save_nifti, voxels

SHAPE = (2, 32, 32)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notes_of(summary):
    return json.dumps([series["notes"] for series in summary["series"]])


@pytest.mark.parametrize("gains", [(0.5, 1), (1, 1)], ids=["swapped", "one copied over the other"])
def test_an_output_is_renewed_when_its_source_gets_the_pixels_of_another_in_its_series(tmp_path, gains):
    for current in ((1, 0.5), gains):
        for flip, gain in enumerate(current, 1):
            save_nifti(tmp_path / f"in/sub-01_flip-{flip}_VFA.nii", gain * phantom(SHAPE, 40, int(2 * gain)).T)
        denoise("in", "out")
        for flip in (1, 2):
            before, after = (voxels(f"{folder}/sub-01_flip-{flip}_VFA.nii") for folder in ("in", "out"))
            assert after.mean() == pytest.approx(before.mean(), rel=0.1)


@pytest.mark.parametrize("other", ["sub-02_ses-a", "sub-01_ses-b"])
def test_files_named_for_two_sessions_are_not_joined_outside_a_data_set_either(tmp_path, other):
    for seed, name in enumerate(("sub-01_ses-a", other)):
        save_nifti(tmp_path / f"in/{name}_T1w.nii", phantom(SHAPE, 40, seed).T)
    assert "a person and a session" in refusal("in", "out", "--together")
    save_nifti(tmp_path / "in/sub-01_ses-a_T2w.nii", phantom(SHAPE, 40, 2).T)
    warnings = denoise("in", "out", "--together", "--json").summary["warnings"]
    assert [one["input"] for one in warnings] == [f"{other}_T1w.nii"]


@pytest.mark.parametrize(("scale", "is_used"), [(1, True), (4, False), (100, False)])
def test_a_norf_scan_in_other_units_is_left_out(tmp_path, scale, is_used):
    save_nifti(tmp_path / "in/sub-01_task-a_bold.nii", phantom(SHAPE, 40).T)
    scan = np.hypot(*np.random.default_rng(1).normal(0, 40 * scale, (2, *SHAPE[::-1])))
    save_nifti(tmp_path / "in/sub-01_task-a_noRF.nii", scan.astype("f4"))
    assert ("measured in the run's noRF scan" in notes_of(denoise("in", "out", "--json").summary)) == is_used
    truth = phantom(SHAPE).T
    assert voxels("out/sub-01_task-a_bold.nii")[truth > 0].mean() == pytest.approx(truth[truth > 0].mean(), rel=0.01)


def test_an_image_that_a_wrong_level_darkened_is_not_called_almost_unchanged(tmp_path):
    summary = denoise(save_nifti(tmp_path / "t1.nii"), "out.nii", "--noise-level", 4000, "--json").summary
    assert summary["series"][0]["almost_unchanged"] is False
    assert "check its units" in notes_of(summary)


def test_the_notes_say_that_keeping_the_floor_leaves_the_phase_unused(tmp_path):
    save_nifti(tmp_path / "in/gre.nii", phantom(SHAPE, 40).T)
    save_nifti(tmp_path / "in/gre_ph.nii", np.random.default_rng(0).uniform(-np.pi, np.pi, SHAPE).astype("f4").T)
    notes = notes_of(denoise("in", "out", "--keep-floor", "--json").summary)
    assert "phase was not used" in notes
    assert "complex" not in notes


def test_a_copy_of_one_participant_takes_no_line_about_another_from_the_top_level(tmp_path):
    for label in ("01", "02"):
        save_nifti(tmp_path / f"in/sub-{label}/anat/sub-{label}_T1w.nii", phantom(SHAPE, 40).T)
    files = {
        "dataset_description.json": '{"Name": "x", "BIDSVersion": "1.10.0"}',
        "T1w.json": '{"FlipAngle": 9}',
        "task-a_events.tsv": "onset\tduration\n1\t2\n",
        "quality.json": '{"sub-01": "good", "sub-02": "tumour"}',
        "ages.tsv": "Subject\tage\n01\t30\n02\t77\n",
        "findings.tsv": "name\tfinding\nsub-01\tnone\nsub-02\ttumour\n",
        "participants.tsv": '"participant_id"\n"sub-01"\n"sub-02"\n',  # as R writes it
    }
    for name, text in files.items():
        (tmp_path / "in" / name).write_text(text)
    denoise("in", "out", "--complete", "--participant-label", "01")
    copied = {name: path.read_text() for name in list(files)[1:] if (path := tmp_path / "out" / name).exists()}
    assert copied == {
        "T1w.json": files["T1w.json"],
        "task-a_events.tsv": files["task-a_events.tsv"],
        "ages.tsv": "Subject\tage\n01\t30\n",
        "findings.tsv": "name\tfinding\nsub-01\tnone\n",
        "participants.tsv": '"participant_id"\n"sub-01"\n',
    }
