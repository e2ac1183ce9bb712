"""A data set of every kind goes through both forms, and on to the official validator and pybids."""

import json
import os
import subprocess
import sys
from pathlib import Path

import bids
import nibabel as nib
import numpy as np
import pytest
from exports import contents, network, phantom, voxels

from coil2coil.cli import bids_app

pytestmark = pytest.mark.slow
ASL = {
    "ArterialSpinLabelingType": "PCASL",
    "PostLabelingDelay": 1.8,
    "LabelingDuration": 1.8,
    "BackgroundSuppression": False,
    "M0Type": "Separate",
    "TotalAcquiredPairs": 2,
    "MagneticFieldStrength": 3,
    "MRAcquisitionType": "3D",
    "EchoTime": 0.012,
    "RepetitionTimePreparation": 4,
}
EPI = {"PhaseEncodingDirection": "j", "TotalReadoutTime": 0.05}


def make_data_set(root, subjects=("01", "02")):
    texts = {
        "dataset_description.json": json.dumps({"Name": "Everything", "BIDSVersion": "1.10.0"}),
        "README": "A generated data set, with every kind of scan that coil2coil meets. " * 3,
        "participants.tsv": "participant_id\n" + "".join(f"sub-{label}\n" for label in subjects),
        "task-rest_bold.json": json.dumps({"TaskName": "rest", "RepetitionTime": 2} | EPI),
    }
    for sub in (f"sub-{label}" for label in subjects):
        bold = [f"func/{sub}_task-rest_echo-{echo}_bold" for echo in (1, 2)]
        meant = [f"{bold[0]}.nii.gz", f"{bold[1]}.nii.gz"]
        images = {
            f"anat/{sub}_T1w": (0, None),
            f"anat/{sub}_T1map": (0, None),
            f"dwi/{sub}_dwi": (4, EPI),
            **{name: (6, {"EchoTime": 0.015 * n}) for n, name in enumerate(bold, 1)},
            f"perf/{sub}_asl": (4, ASL),
            f"perf/{sub}_m0scan": (0, ASL | {"IntendedFor": f"perf/{sub}_asl.nii.gz"}),
            f"fmap/{sub}_dir-PA_epi": (
                0,
                EPI
                | {
                    "PhaseEncodingDirection": "j-",
                    "IntendedFor": [f"bids::{sub}/{meant[0]}", f"bids::{sub}/anat/{sub}_T1map.nii.gz"],
                },
            ),
            f"fmap/{sub}_magnitude1": (0, None),
            f"fmap/{sub}_phasediff": (0, {"EchoTime1": 0.005, "EchoTime2": 0.0075, "IntendedFor": meant}),
        }
        for name, (count, fields) in images.items():
            volumes = np.stack([phantom((4, 32, 32), 40, seed).T for seed in range(count or 1)], -1)
            image = nib.Nifti1Image(volumes if count else volumes[..., 0], np.diag([2, 2, 2, 1]))
            image.header.set_xyzt_units("mm", "sec")
            image.header["pixdim"][4] = 2
            (root / sub / name).parent.mkdir(parents=True, exist_ok=True)
            nib.save(image, root / sub / f"{name}.nii.gz")
            texts |= {f"{sub}/{name}.json": json.dumps(fields)} if fields else {}
        texts[f"{sub}/dwi/{sub}_dwi.bval"] = "0 1000 1000 1000\n"
        texts[f"{sub}/dwi/{sub}_dwi.bvec"] = "0 1 0 0\n0 0 1 0\n0 0 0 1\n"
        texts[f"{sub}/perf/{sub}_aslcontext.tsv"] = "volume_type\n" + "control\nlabel\n" * 2
    for name, text in texts.items():
        (root / name).write_text(text)
    return root


def errors(root):
    command = [Path(sys.executable).with_name("bids-validator-deno"), root, "--json"]
    printed = subprocess.run(command, capture_output=True, env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"}).stdout
    found = json.loads(printed)["issues"]["issues"]
    return [(one["code"], one.get("subCode"), one.get("location")) for one in found if one["severity"] == "error"]


def app(monkeypatch, *words):
    monkeypatch.setattr("sys.argv", ["coil2coil-bids", *map(str, words)])
    with network(), pytest.raises(SystemExit) as end:
        bids_app.main()
    return end.value.code or 0


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = make_data_set(tmp_path_factory.mktemp("study"))
    assert errors(root) == []
    return root


def test_the_derivative_is_valid(source, tmp_path, monkeypatch):
    assert (
        app(
            monkeypatch, source, tmp_path, "participant", "--participant_label", "01", "02", "--residual", "--noise_map"
        )
        == 0
    )
    assert errors(tmp_path) == []
    layout = bids.BIDSLayout(source, derivatives=tmp_path)
    assert len(layout.get(scope="coil2coil", desc="denoised", extension=".nii.gz")) == 16
    (meant,) = json.loads((tmp_path / "sub-01/fmap/sub-01_dir-PA_desc-denoised_epi.json").read_text())["IntendedFor"]
    assert (tmp_path / meant.removeprefix("bids::")).is_file()


def test_the_complete_copy_stands_in_for_the_original(source, tmp_path, monkeypatch):
    for label in ("01", "02", "01"):
        assert app(monkeypatch, source, tmp_path, "participant", f"--participant-label={label}", "--complete") == 0
    assert errors(tmp_path) == []
    before, after = contents(source), contents(tmp_path)
    assert {name for name in after if name not in before} == {
        f"sub-{label}/{folder}/sub-{label}_{suffix}.json"
        for label in ("01", "02")
        for folder, suffix in (("anat", "T1w"), ("fmap", "magnitude1"))
    }
    assert all(
        after[name] == before[name] for name in before if "T1map" in name or "phasediff" in name or name.endswith("tsv")
    )
    bold = bids.BIDSLayout(tmp_path).get(subject="01", suffix="bold", echo=2, extension=".nii.gz")[0]
    assert bold.get_metadata()["RepetitionTime"] == 2 and "coil2coil" in bold.get_metadata()["Denoising"]
    assert not np.array_equal(voxels(bold.path), voxels(source / bold.relpath))


def test_there_is_no_group_level(source, tmp_path, monkeypatch):
    assert app(monkeypatch, source, tmp_path, "group") == 2
