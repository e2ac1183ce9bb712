import re

import msgspec
import numpy as np
import pytest
from exports import denoise, network, save_nifti, save_series, stored, voxels

from coil2coil.cli.denoise_summary import print_summary
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.study.formatting import format_share, format_snr
from coil2coil.study.summary import Summary

SMALL = stored((1, 48, 40))


def table(text):
    """The rows' cells that are not empty."""
    lines = text.splitlines()[1:]
    return [re.split(r"\s{2,}", line.strip()) for line in lines if not line.startswith(("note on", "Files:"))]


@pytest.fixture
def study(tmp_path):
    """A prostate study in small: each time point is a series, and each slice of one series is damaged."""
    names = {1: "localizer", 2: "t2_tse", 3: "t1_tse", 30: "t2_tse_sag"}
    names |= {number: f"tfl_dyn_TT={7.3 * number:.1f}s" for number in range(5, 17)}
    for number, name in names.items():
        save_series(tmp_path / f"in/{number}", SMALL, SeriesNumber=number, SeriesDescription=name)
    for path in save_series(tmp_path / "in/4", stored((25, 16, 16)), SeriesNumber=4, SeriesDescription="dwi").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    save_nifti(tmp_path / "in/0.nii")
    with network(lambda stack, _: stack - 0.5):
        yield tmp_path / "in", tmp_path / "out"


def test_a_study_is_one_table_in_the_order_of_its_numbers_with_like_rows_and_errors_folded(study):
    result = denoise(*study, code=1)
    assert [[*row[:3], row[-1]] for row in table(result.out)] == [
        ["1", "denoised", "1", "localizer"],
        ["2", "denoised", "1", "t2_tse"],
        ["3", "denoised", "1", "t1_tse"],
        ["4", "failed", "25", "dwi"],
        ["5-16", "denoised", "12", "tfl_dyn_TT=...s (12 series)"],
        ["30", "denoised", "1", "t2_tse_sag"],
        ["#1", "denoised", "1", "0.nii"],
    ]
    assert len(result.out.splitlines()) == 10 and "note on series 5-16: a series of volumes" in result.out
    assert re.fullmatch(r"failed  4/0.dcm and 24 more: .*damaged.* \(series 4\)\n", result.err)


def test_verbose_lists_every_series_and_every_failed_file(study):
    result = denoise(*study, "--verbose", code=1)
    assert [row[0] for row in table(result.out)] == [*map(str, range(1, 17)), "30", "#1"]
    assert "tfl_dyn_TT=36.5s (5/0.dcm)" in result.out
    assert sorted(re.findall(r"failed  4/(\d+).dcm: ", result.err), key=int) == list(map(str, range(25)))


@pytest.mark.parametrize(("strength", "is_slight"), [(1, False), (0.02, True)])
def test_the_table_and_the_json_say_how_much_was_done_also_of_a_finished_run(tmp_path, strength, is_slight):
    truth = head_phantom(3, 96).T
    tissue, noise = truth > 0.35, np.random.default_rng(0).normal(0, 0.08, (2, *truth.shape))
    source = save_nifti(tmp_path / "in.nii", np.hypot(truth + noise[0], noise[1]).astype(np.float32), np.eye(4))
    arguments = source, tmp_path / "out.nii", "--strength", strength
    printed = denoise(*arguments).out
    (series,) = denoise(*arguments, "--json").summary["series"]
    assert series["snr"] == pytest.approx(truth[tissue].mean() / 0.08, rel=0.15)
    before, after = (np.mean((voxels(path) - truth)[tissue] ** 2) for path in arguments[:2])
    assert series["noise_removed"] == pytest.approx(1 - after / before, rel=0.2)
    assert table(printed)[0][3:5] == [f"{series['snr']:.0f}", f"{series['noise_removed']:.0%}"]
    assert ("almost unchanged" in printed) == series["almost_unchanged"] == is_slight


def test_estimates_past_what_can_be_true_show_no_digits():
    assert list(map(format_snr, (None, 2.46, 14.4, 31326.6))) == ["", "2.5", "14", ">1000"]
    assert list(map(format_share, (None, 0, 0.504, 1))) == ["", "0%", "50%", ">95%"]


def printed(capsys, *all_series, warnings=()):
    """The summary of series that each give their number, name and any other facts, and have one file."""
    uids = {"source_uid": "1", "output_uid": "2"}
    plain = {"notes": [], "not_finite_voxels": 0, "snr": None, "noise_removed": None, "almost_unchanged": None} | uids
    series = [
        {"id": n, "number": number, "description": name} | plain | facts
        for n, (number, name, facts) in enumerate(all_series, 1)
    ]
    done = {"output": "1.dcm", "status": "denoised", "reason": None} | uids
    files = [{"input": f"p{one['id']}/1.dcm", "series": one["id"]} | done for one in series]
    run = {"version": "1", "model": "m", "strength": 1, "exit_code": 0, "counts": {"denoised": len(files)}}
    summary = msgspec.convert(run | {"series": series, "files": files, "warnings": warnings}, Summary)
    print_summary(summary, lambda text: text.replace("Quixote", "***"), one_file=False)
    return capsys.readouterr()


def test_a_range_with_an_open_end_does_not_read_as_an_arrow(capsys):
    series = [(n, f"run-{n}", {"snr": 10.0, "noise_removed": share}) for n, share in enumerate((0.9, 0.9, 1), 1)]
    assert table(printed(capsys, *series).out)[0][4] == "90% to >95%"


def test_folding_gives_ranges_and_hides_no_series_that_needs_a_look(capsys):
    series = [(n, f"run-{n}", {"snr": 10.0 * n, "noise_removed": n / 10, "notes": ["a note"]}) for n in range(1, 6)]
    series[2][2]["shows_anatomy"] = True
    out = printed(capsys, *series).out
    assert table(out) == [
        ["1-2, 4-5", "denoised", "4", "10-50", "10%-50%", "run-... (4 series)"],
        ["3", "denoised", "1", "30", "30%", "run-3: shows anatomy"],
    ]
    assert re.findall("note on series (.*?): (.{6})", out) == [("1-5", "a note"), ("3", "the re")]


def test_series_of_one_number_are_told_apart(capsys):
    out = printed(capsys, (5, "t2", {}), (5, "t2", {"notes": ["a note"]}), (6, "t1", {"notes": ["a note"]})).out
    assert [(row[0], row[-1]) for row in table(out)] == [("5 #1", "t2 (in p1/)"), ("5 #2", "t2 (in p2/)"), ("6", "t1")]
    assert "note on series 6, #2: a note" in out


def test_warnings_go_to_standard_error_once_and_masked(capsys):
    warnings = [{"input": f"Quixote/{n}.dcm", "warning": "its output is stale"} for n in range(3)]
    assert (
        printed(capsys, (1, "t2", {}), warnings=warnings).err == "warning  ***/0.dcm and 2 more: its output is stale\n"
    )


def test_a_time_point_keeps_its_time_and_gets_no_note_on_series_of_volumes(tmp_path):
    facts = {"PatientID": "ProstateX-0218", "NumberOfTemporalPositions": 45}
    save_series(tmp_path / "in", SMALL, SeriesDescription="tfl_dyn_TT=218.8s 0218", **facts)
    out = denoise(tmp_path / "in", tmp_path / "out").out
    assert table(out)[0][-1] == "tfl_dyn_TT=218.8s ***" and "series of volumes" not in out
