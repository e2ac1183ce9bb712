import json

import numpy as np
import pytest
from exports import contents, denoise, network, phantom, refusal, save_nifti

import coil2coil


@pytest.fixture
def data_set(tmp_path):
    root = tmp_path / "study"
    series = np.stack([phantom((2, 16, 16), 40, seed).T for seed in range(2)], -1)
    for name in ("anat/sub-01_T1w", "anat/sub-01_part-phase_T2starw", "fmap/sub-01_epi", "pet/sub-01_pet"):
        save_nifti(root / f"sub-01/{name}.nii.gz", series[..., 0])
    for name in ("sub-01/func/sub-01_task-rest_bold", "sub-02/ses-a/dwi/sub-02_ses-a_dwi", "derivatives/x/sub-01_T1w"):
        save_nifti(root / f"{name}.nii.gz", series)
    texts = {
        "dataset_description.json": '{"Name": "Study", "BIDSVersion": "1.9.0"}',
        "task-rest_bold.json": '{"RepetitionTime": 2, "TaskName": "rest"}',
        "task-other_bold.json": '{"Instructions": "another task"}',
        "sub-01/func/sub-01_task-rest_bold.json": '{"RepetitionTime": 1.5}',
        "sub-01/fmap/sub-01_epi.json": '{"IntendedFor": "func/sub-01_task-rest_bold.nii.gz"}',
        "dwi.bval": "0 1000\n",
        "sub-02/ses-a/dwi/sub-02_ses-a_dwi.bvec": "0 1\n0 0\n0 0\n",
    }
    for name, text in texts.items():
        (root / name).write_text(text)
    return root


def test_a_data_set_gives_a_derivative(data_set):
    output = data_set / "derivatives/coil2coil"
    result = denoise(data_set, output, "--json")
    files = contents(output)
    assert set(files) == {
        "dataset_description.json",
        ".bidsignore",
        *(f"sub-01/anat/sub-01_desc-denoised_T1w.{ending}" for ending in ("nii.gz", "json")),
        *(f"sub-02/ses-a/dwi/sub-02_ses-a_dwi.{ending}" for ending in ("bval", "bvec")),
        *(f"sub-01/fmap/sub-01_desc-denoised_epi.{ending}" for ending in ("nii.gz", "json")),
        *(f"sub-01/func/sub-01_task-rest_desc-denoised_bold.{ending}" for ending in ("nii.gz", "json")),
        *(f"sub-02/ses-a/dwi/sub-02_ses-a_desc-denoised_dwi.{ending}" for ending in ("nii.gz", "json", "bval", "bvec")),
    }
    assert result.reasons == {
        "sub-01/anat/sub-01_part-phase_T2starw.nii.gz": (
            "a phase image, going by its name; --assume-magnitude overrides that"
        ),
        "sub-01/pet/sub-01_pet.nii.gz": "not an MR image",
    }
    sidecar = json.loads(files["sub-01/func/sub-01_task-rest_desc-denoised_bold.json"])
    assert sidecar.pop("Denoising").startswith("coil2coil")
    assert sidecar == {"RepetitionTime": 1.5, "TaskName": "rest", "SkullStripped": False}
    (intended,) = json.loads(files["sub-01/fmap/sub-01_desc-denoised_epi.json"])["IntendedFor"]
    assert f"sub-01/{intended}" in files
    assert files["sub-02/ses-a/dwi/sub-02_ses-a_desc-denoised_dwi.bval"] == b"0 1000\n"
    description = json.loads(files["dataset_description.json"])
    assert description["DatasetType"] == "derivative"
    assert [(x["Name"], x["Version"]) for x in description["GeneratedBy"]] == [("coil2coil", coil2coil.__version__)]


def test_participants_can_be_run_one_by_one(data_set, tmp_path):
    output = tmp_path / "out"
    denoise(data_set, output, "--participant-label", "sub-02")
    assert [path.name for path in output.glob("sub-*")] == ["sub-02"]
    counts = denoise(data_set, output, "--json", "--participant-label", "01", "02").summary["counts"]
    assert (counts["denoised"], counts["already_done"]) == (3, 1)
    assert "no sub-03" in refusal(data_set, output, "--participant-label", "01,03")
    assert "needs a BIDS data set" in refusal(data_set / "sub-01", output, "--participant-label", "01")


def test_a_derivative_does_not_mix_settings(data_set, tmp_path):
    denoise(data_set, tmp_path / "out", "--participant-label", "01")
    assert "--overwrite" in refusal(data_set, tmp_path / "out", "--participant-label", "02", "--strength", 0.5)


def test_a_missing_companion_is_made_again_and_a_residual_has_its_own_label(data_set, tmp_path):
    denoise(data_set, tmp_path / "out", "--residual")
    before = contents(tmp_path / "out")
    assert "sub-01/anat/sub-01_desc-residual_T1w.nii.gz" in before
    next(tmp_path.glob("out/**/*.bvec")).unlink()
    denoise(data_set, tmp_path / "out", "--residual")
    assert contents(tmp_path / "out") == before


def test_a_broken_sidecar_fails_only_its_image(data_set, tmp_path):
    (data_set / "task-rest_bold.json").write_text("{")
    result = denoise(data_set, tmp_path / "out", "--json", code=1)
    assert "not valid JSON" in result.reasons["sub-01/func/sub-01_task-rest_bold.nii.gz"]
    assert result.summary["counts"]["denoised"] == 3


@pytest.mark.parametrize("order", [("--include", "--exclude"), ("--exclude", "--include")])
def test_a_field_map_is_intended_for_an_image_of_another_run(data_set, tmp_path, order):
    with network():
        for option in order:
            denoise(data_set, tmp_path / "out", option, "bold")
        denoise(data_set, tmp_path / "whole")
        assert not denoise(data_set, tmp_path / "out", "--json").summary["counts"]["denoised"]
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_labels_may_come_before_the_data_set(data_set, tmp_path):
    with network():
        denoise("--participant-label=01", tmp_path / "out", "02", data_set)
    assert sorted(path.name for path in tmp_path.glob("out/sub-*")) == ["sub-01", "sub-02"]


def test_a_complete_copy_of_some_participants_holds_nothing_of_the_others(data_set, tmp_path):
    kept = ["README", "stimuli/face.png", "sourcedata/sub-01/1.txt", "derivatives/x/sub-01.html"]
    others = [
        "sourcedata/sub-02/1.txt",
        "sourcedata/Doe/1.txt",
        "derivatives/x/sub-010.html",
        "code/key.txt",
        "key.xlsx",
    ]
    for name in [*kept, *others, "participants.tsv", "phenotype/mood.tsv"]:
        (data_set / name).parent.mkdir(parents=True, exist_ok=True)
        (data_set / name).write_bytes(b"participant_id\tage\r\nsub-01\t31\r\nsub-02\t47\r\nsub-03\t58\r\n")
    with network():
        denoise(data_set, tmp_path / "out", "--complete", "--participant-label", "01")
        first = contents(tmp_path / "out")
        denoise(data_set, tmp_path / "out", "--complete", "--participant-label", "02")
    assert first.keys() >= set(kept)
    assert not [name for name in first if name in others or "sub-02" in name]
    assert first["participants.tsv"] == first["phenotype/mood.tsv"] == b"participant_id\tage\r\nsub-01\t31\r\n"
    assert (tmp_path / "out/participants.tsv").read_bytes().endswith(b"sub-01\t31\r\nsub-02\t47\r\n")


def test_sidecars_count_in_any_case(tmp_path):
    for name in ("S5", "DWI"):
        save_nifti(tmp_path / f"in/{name}.nii").rename(tmp_path / f"in/{name}.NII")
    (tmp_path / "in/S5.JSON").write_text('{"ImageType": ["DERIVED", "PRIMARY", "ADC"]}')
    (tmp_path / "in/DWI.Bval").write_text("0")
    with network():
        denoise(tmp_path / "in", tmp_path / "out")
    assert set(contents(tmp_path / "out")) == {"DWI.NII", "DWI.Bval"}
