import pytest
from exports import contents, denoise, save_nifti, save_series, stored
from servers import serving, until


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
