"""A result answers for all its inputs: one UID, one image, and only our own outdated outputs are replaced."""

import gzip
import os
import shutil
import subprocess
from unittest import mock

import pytest
from exports import COMMAND, classic, contents, denoise, network, read, save, save_nifti, save_series, stored
from pydicom import uid

from coil2coil.errors import InputError
from coil2coil.formats.dicom import derive

SLICES = stored((6, 24, 20))


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with network():
        yield


def images(folder):
    return {one.SOPInstanceUID: one.PixelData for one in map(read, folder.rglob("*.dcm"))}


def damage(path):
    path.write_bytes(path.read_bytes()[:-9])


def change_pixels(path):
    save(path, classic(SLICES[0], 6, InstanceNumber=3, SOPInstanceUID=read(path).SOPInstanceUID))


def change_rescale(path):
    (dataset := read(path)).RescaleSlope = 2
    save(path, dataset)


@pytest.mark.parametrize(
    ("change", "undone"), [(os.remove, True), (damage, True), (change_pixels, False), (change_rescale, False)]
)
def test_a_rerun_on_a_changed_series_equals_a_clean_run_under_new_uids(tmp_path, change, undone):
    """Undoing the change is a slice that arrives late, or is repaired."""
    source, out = save_series(tmp_path / "in", SLICES), tmp_path / "out"
    if undone:
        change(source / "2.dcm")
    denoise(source, out, "--residual", code=int(change is damage))
    early = images(out)
    save_series(source, SLICES) if undone else change(source / "2.dcm")
    denoise(source, out, "--residual")
    denoise(source, tmp_path / "clean", "--residual")
    assert contents(out) == contents(tmp_path / "clean")
    assert early.keys().isdisjoint(images(out))


@pytest.mark.parametrize("lose", [os.remove, damage])
def test_a_series_that_has_only_lost_sources_keeps_all_its_outputs(tmp_path, lose):
    source, out = save_series(tmp_path / "in", SLICES), tmp_path / "out"
    first = denoise(source, out, "--residual", "--json").summary
    before = contents(out)
    lose(source / "0.dcm")
    second = denoise(source, out, "--residual", "--json", code=int(lose is damage)).summary
    assert contents(out) == before
    assert second["counts"]["already_done"] == 5
    assert second["files"][-1]["output_uid"] == first["files"][-1]["output_uid"]
    assert any("files that this run lacks" in note for note in second["series"][0]["notes"])


@pytest.mark.parametrize("same_names", [False, True])
def test_a_second_disc_of_a_series_leaves_the_outputs_of_the_first(tmp_path, same_names):
    source = save_series(tmp_path / "a", SLICES)
    (tmp_path / "b").mkdir()
    for index in range(3, 6):
        (source / f"{index}.dcm").rename(f"b/{index - 3 * same_names}.dcm")
    denoise("a", "out")
    first = contents(tmp_path / "out")
    denoise("b", "out", code=int(same_names))
    assert first.items() <= contents(tmp_path / "out").items()
    assert len(contents(tmp_path / "out")) == (3 if same_names else 6)


def test_one_slice_does_not_replace_its_image_amid_neighbours(tmp_path):
    denoise(save_series(tmp_path / "in", SLICES), "out")
    before = contents(tmp_path / "out")
    assert "already done" in denoise("in/2.dcm", "out").out
    assert contents(tmp_path / "out") == before


def test_another_patient_under_the_same_uids_is_not_replaced(tmp_path):
    for folder, pixels, patient in (("a", SLICES, "one"), ("b", SLICES + 2, "other")):
        save(tmp_path / folder / "0.dcm", classic(pixels[0], SOPInstanceUID="2.25.5", PatientID=patient))
    denoise("a", "out")
    assert "--overwrite" in denoise("b", "out", code=1).err


def test_copies_count_once(tmp_path):
    source = save_series(tmp_path / "in", SLICES)
    denoise(source, "once")
    for name in ("1.dcm", "4.dcm"):
        shutil.copy(source / name, source / f"(copy) {name}")
    assert set(denoise(source, "out", "--json").reasons) == {"(copy) 1.dcm", "(copy) 4.dcm"}
    assert contents(tmp_path / "out") == contents(tmp_path / "once")


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
def test_a_series_sent_again_by_a_router_is_the_same(tmp_path, syntax):
    denoise(save_series(tmp_path / "in", SLICES), "out")
    for path in (tmp_path / "in").iterdir():
        dataset = read(path)
        dataset.file_meta.SourceApplicationEntityTitle = "ROUTER"
        dataset.StudyComments = "forwarded"
        if syntax.is_compressed:
            dataset.compress(syntax, generate_instance_uid=False)
        dataset.file_meta.TransferSyntaxUID = syntax
        save(tmp_path / f"sent/{path.name}", dataset)
    denoise("sent", "again")
    assert images(tmp_path / "again") == images(tmp_path / "out")
    denoise("sent", "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "again")


def test_a_changed_nifti_file_replaces_its_output_and_a_repacked_one_is_done(tmp_path):
    source = save_nifti(tmp_path / "in.nii.gz", SLICES.T)
    denoise(source, "out.nii")
    source.write_bytes(gzip.compress(gzip.decompress(source.read_bytes()), 9, mtime=7))
    assert "already done" in denoise(source, "out.nii").out
    denoise(save_nifti(source, SLICES.T[::-1]), "out.nii")
    denoise(source, "clean.nii")
    assert (tmp_path / "out.nii").read_bytes() == (tmp_path / "clean.nii").read_bytes()


@pytest.mark.posix
def test_a_folder_is_done_once_and_under_its_own_name(tmp_path):
    for name in "bcd":
        save_nifti(tmp_path / f"in/{name}/t1.nii", SLICES.T)
        for other in "bcd":
            (tmp_path / f"in/{name}/a_link_to_{other}").symlink_to(f"../{other}")
    denoise("in", "out")
    assert set(contents(tmp_path / "out")) == {"b/t1.nii", "c/t1.nii", "d/t1.nii"}


def test_a_file_whose_residual_fails_leaves_no_output(tmp_path):
    with mock.patch.object(derive, "_fit_residual", side_effect=InputError("no")):
        denoise(save_series(tmp_path / "in", SLICES), "out", "--residual", code=1)
    assert not contents(tmp_path / "out")


@pytest.mark.linux
def test_an_identical_run_that_gets_there_first_is_no_failure(tmp_path):
    """The other run starts and ends while this one is in the network."""
    save_nifti(save_series(tmp_path / "in", SLICES) / "t1.nii", SLICES.T)
    for kind in ("7", "t1"):

        def meanwhile(stack, _, kind=kind):
            subprocess.run([*COMMAND, "in", "-o", "out", "--include", kind, "--strength", "0"], check=True)
            return stack

        with network(meanwhile):
            denoise("in", "out", "--include", kind, "--strength", 0)
    assert set(contents(tmp_path / "out")) == set(contents(tmp_path / "in"))
