import os
import threading
from unittest import mock

import pytest
from exports import classic, contents, denoise, network, save, save_nifti, save_series, stored
from servers import serving, until

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.serve import watched_folder
from coil2coil.serve.watched_folder import WatchedFolder
from coil2coil.study.options import Options


@pytest.mark.slow
def test_a_half_written_file_is_taken_up_once_it_is_whole(tmp_path):
    source, out, log = tmp_path / "in", tmp_path / "out", tmp_path / "log"
    series = save_series(source / "Quixote/t2", stored((4, 32, 32)))
    save_nifti(source / "t1.nii.gz")
    denoise(source, tmp_path / "expected")
    whole = (series / "2.dcm").read_bytes()
    (series / "2.dcm").write_bytes(whole[:-500])
    with serving(log, "folder", source, "-o", out, "--settle", 0.3):
        until(lambda: "1 failed" in log.read_text() and (out / "t1.nii.gz").exists())
        (series / "2.dcm").write_bytes(whole)
        until(lambda: "4 denoised" in log.read_text())
    assert contents(out) == contents(tmp_path / "expected")
    assert "Quixote" not in log.read_text()


@pytest.fixture
def look(tmp_path):
    """Gives a function that looks at the folder `in` at a time, with a settling time of 10, and gives the outputs."""
    watched = WatchedFolder(tmp_path / "in", tmp_path / "out", Denoiser(load_model()), Options(), settle=10)

    def at(now):
        watched.take_note(watched.list_files(), now)
        watched.denoise_settled(now, threading.Event())
        return contents(tmp_path / "out")

    with network():
        yield at


def test_a_busy_folder_settles_group_by_group(tmp_path, look):
    source = tmp_path / "in"
    arrivals = {
        0: ["t1.nii", "dwi.nii", "gre.nii", "sub-1_flip-1_VFA.nii", "1_0.dcm", "2_0.dcm"],
        6: ["dwi.bval", "gre_ph.nii", "sub-1_flip-2_VFA.nii", "2_1.dcm", "other.nii"],
    }
    for now, names in arrivals.items():
        for name in names:
            if name.endswith(".dcm"):
                save(source / name, classic(stored()[0], 3 * int(name[2]), SeriesNumber=int(name[0])))
            else:
                save_nifti(source / name) if name.endswith(".nii") else (source / name).write_text("0")
        assert not look(now)
    assert set(look(11)) == {"t1.nii", "1_0.dcm"}
    denoise(source, tmp_path / "expected")
    assert look(17) == contents(tmp_path / "expected")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"AcquisitionTime": "101500"}, {"AcquisitionTime": "101500", "ImageType": ["ORIGINAL", "PRIMARY", "P"]}),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MFSPLIT"]},) * 2,
    ],
)
def test_a_series_waits_for_its_phase_and_for_the_rest_of_its_run(tmp_path, look, first, second):
    save_series(tmp_path / "in", SeriesNumber=7001, **first)
    look(0)
    save(tmp_path / "in/next.dcm", classic(stored()[0], SeriesNumber=7002, **second))
    assert not look(6) and not look(11)
    assert look(17)


def test_clearing_old_files_changes_no_output(tmp_path, look):
    save_series(tmp_path / "in")
    look(0)
    before = look(10)
    for index in range(3):
        (tmp_path / f"in/{index}.dcm").unlink()
    os.utime(tmp_path / "in/3.dcm", (1, 1))
    look(20)
    assert look(30) == before != {}


def test_a_name_that_is_used_again_gets_its_output_beside_the_first(tmp_path, look):
    seen = {}
    for patient in (0, 1, 2, 1):
        save_nifti(tmp_path / "in/t1.nii", stored(seed=patient).T)
        (tmp_path / "in/t1.json").write_text(f'{{"EchoTime": {patient}}}')
        save(tmp_path / "in/IM1", classic(stored(seed=patient)[0], SeriesNumber=patient))
        look(0)
        assert seen.items() <= (seen := look(10)).items()
    assert len(seen) == 9
    assert {name[:-4] for name in seen if name.endswith(".nii")} == {name[:-5] for name in seen if ".json" in name}


def test_a_late_sidecar_that_makes_an_image_one_to_skip_is_warned_of(tmp_path, look):
    save_nifti(tmp_path / "in/Quixote.nii")
    look(0)
    look(10)
    (tmp_path / "in/Quixote.json").write_text('{"ImageType": ["DERIVED", "PRIMARY", "ADC"]}')
    look(20)
    with mock.patch.object(watched_folder.log, "warning") as warning:
        assert set(look(30)) == {"Quixote.nii"}
    assert "stale" in str(warning.call_args) and "Quixote" not in str(warning.call_args)
