"""With several threads, each volume of a file is written while the next is being denoised."""

import errno
import threading
from unittest import mock

import numpy as np
import pytest
from exports import contents, denoise, network, save_nifti, stored

from coil2coil.study.jobs import base

N_VOLUMES = 4


@pytest.fixture(autouse=True)
def series(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_nifti(tmp_path / "in/bold.nii.gz", np.stack([stored(seed=seed).T for seed in range(N_VOLUMES)], -1))


def test_the_next_volume_is_denoised_meanwhile_and_the_bytes_are_those_of_one_thread(tmp_path):
    options = ["--separately", "--residual", "--noise-map", "--json"]
    with network(lambda stack, _: stack / 2):
        expected = denoise("in", "one", "--threads", 1, *options).summary
    started, measure = [], base.measure
    second_has_started = threading.Event()

    def halve(stack, _):
        started.append(stack)
        if len(started) == 2:
            second_has_started.set()
        return stack / 2

    def measure_late(result):
        assert second_has_started.wait(60)
        return measure(result)

    with network(halve), mock.patch.object(base, "measure", measure_late):
        assert denoise("in", "two", "--threads", 2, *options).summary == expected
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


@pytest.mark.parametrize("failing", range(N_VOLUMES))
def test_an_error_in_storing_any_volume_fails_the_file_and_leaves_nothing(tmp_path, failing):
    effects = [OSError(errno.ENOSPC, "full") if index == failing else None for index in range(N_VOLUMES)]
    with network(), mock.patch.object(base, "measure", side_effect=effects):
        assert "the disk is full" in denoise("in", "out", "--separately", "--threads", 2, code=1).err
    assert not contents(tmp_path / "out")
