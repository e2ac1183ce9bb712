"""The servers give what `denoise` gives with the same settings."""

import numpy as np
import pytest
from exports import denoise, read, save_nifti
from servers import serving, until
from simulated_node import SETTLE, instance

from coil2coil.errors import InputError
from coil2coil.serve.settings import read_settings

REQUIRED = {"spool": "spool", "allow": ["SCANNER"], "send_to": "PACS@127.0.0.1:1"}


def files_of(folder, instances):
    folder.mkdir()
    for number, (_, content) in enumerate(instances):
        (folder / f"{number}.dcm").write_bytes(content)
    return folder


def pixels(datasets):
    return {one.SOPInstanceUID: one.PixelData for one in datasets}


def test_a_rule_s_noise_settings_replace_the_node_s(tmp_path):
    noise = np.hypot(*np.random.default_rng(0).normal(0, 12, (2, 32, 32, 4, 3))).astype("f4")
    scan, noise_map = save_nifti(tmp_path / "scan.nii", noise), save_nifti(tmp_path / "map.nii", noise[..., 0] * 0 + 7)
    (tmp_path / "node.toml").write_text(f"""
        noise-level = 99
        keep-floor = true
        rules = [{{noise-level = '{noise_map}', keep-floor = false}}, {{noise-scan = '{scan}'}}, {{strength = 0.5}}]
    """)
    found = [one for _, one in read_settings(tmp_path / "node.toml", REQUIRED | {"noise_level": "5"}).denoisers()]
    assert [one.noise_level.sigma.mean() for one in found] == pytest.approx([7, 12, 5, 5], rel=0.05)
    assert [one.keep_floor for one in found] == [False, True, True, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("noise-level = 0", "positive number"),
        ("rules = [{noise-level = 3, noise-scan = 'a.nii'}]", "leave one out"),
        ("noise-scan = 'absent.nii'", "check the path"),
        (r'model = "C:\Users\model.onnx"', "single quotes"),
    ],
)
def test_bad_settings_are_refused_before_the_node_starts(tmp_path, text, cause):
    (tmp_path / "node.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / "node.toml", REQUIRED).denoisers()


def test_the_node_is_told_the_noise_level(start, tmp_path):
    source = files_of(tmp_path / "in", [instance(1, index) for index in range(2)])
    denoise(source, tmp_path / "out", "--noise-level", 10, "--keep-floor")
    sim = start(noise_level=10, keep_floor=True)
    sim.send(1, range(2))
    sim.wait(SETTLE)
    assert pixels(sim.archive.stored.values()) == pixels(map(read, (tmp_path / "out").glob("*.dcm")))


def test_the_node_joins_a_run_that_came_as_a_series_for_each_time_point(start, tmp_path):
    image_type = r"ORIGINAL\PRIMARY\FMRI\NONE\ND\MFSPLIT"
    run = [instance(7001 + time, 0, ImageType=image_type, ProtocolName="7") for time in range(4)]
    denoise(files_of(tmp_path / "in", run), tmp_path / "out")
    denoise(tmp_path / "in/0.dcm", tmp_path / "alone.dcm")
    sim = start()
    for one in run:
        sim.intake.receive(transfer := sim.intake.begin(), *one)
        sim.intake.end(transfer)
        sim.wait(2)
    sim.wait(SETTLE)
    assert pixels(sim.archive.stored.values()) == pixels(map(read, (tmp_path / "out").glob("*.dcm")))
    assert read(tmp_path / "alone.dcm").SOPInstanceUID not in sim.archive.stored
    assert [text for _, text, _ in sim.archive.series()] == ["t2_tse denoised"] * 4


@pytest.mark.slow
def test_a_watched_folder_is_told_the_noise_level(tmp_path):
    source, options = save_nifti(tmp_path / "in/t1.nii").parent, ("--noise-level", 10, "--keep-floor")
    denoise(source, tmp_path / "expected", *options)
    with serving(tmp_path / "log", "folder", source, "-o", tmp_path / "out", "--settle", 0.1, *options):
        until(lambda: "1 denoised" in (tmp_path / "log").read_text())
    assert (tmp_path / "out/t1.nii").read_bytes() == (tmp_path / "expected/t1.nii").read_bytes()
