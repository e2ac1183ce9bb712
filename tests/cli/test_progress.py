import re

from coil2coil.cli.progress import progress_bar, track


def test_a_log_gets_a_line_for_each_tenth_of_each_phase(capsys):
    with progress_bar() as update:
        assert list(track(update, "Reading", range(20))) == list(range(20))
        list(track(update, "Denoising", "ab"))
    lines = [re.sub(r", [\d:]+ left$", "", line).strip() for line in capsys.readouterr().err.splitlines()]
    reading = [f"{5 * n}% Reading {n}/20" for n in range(0, 21, 2)]
    assert lines == [*reading, "0% Denoising 0/2", "50% Denoising 1/2", "100% Denoising 2/2"]
