"""Series in several processes, or on a cluster: the same bytes, and the same guarantees when things go wrong."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import psutil
import pytest
import scans
from exports import COMMAND, contents, denoise, refusal, save_nifti, save_series, stored
from servers import until

from coil2coil import resources
from coil2coil.study import dicom_headers, workers
from coil2coil.study.workers import Cost, Workers

GB = 10**9
IDENTIFIERS = re.compile("Quixote|MRN4711|19470929")
# Python runs this at the start of every process. It acts just before a worker's second output would get its name.
ACCIDENT = """
import errno, itertools, os, signal, sys
count = itertools.count()
def before_naming(event, arguments):
    is_output = event in ("os.link", "os.rename") and str(arguments[1]).endswith(".dcm")
    if is_output and "denoise" not in sys.orig_argv and next(count) >= 1:
        {}
sys.addaudithook(before_naming)
def stay_on_loopback(event, arguments):
    if event in ("socket.connect", "socket.bind") and arguments[1][0] not in ("127.0.0.1", "::1"):
        print("Traceback: not on the loopback address:", event, arguments[1], file=sys.stderr, flush=True)
        raise OSError(errno.ENETUNREACH, "not on the loopback address")
sys.addaudithook(stay_on_loopback)
"""


@pytest.mark.parametrize(
    ("threads", "costs", "expected"),
    [
        (64, [Cost(10)] * 1000, 64),
        (64, [Cost(10)] * 5, 5),
        (2, [Cost(10), Cost(9)], 2),
        (2, [Cost(10), Cost(1), Cost(1)], 1),  # the long one is better off with both cores
        (8, [Cost(0.1)] * 8, 1),  # not worth a start
        (64, [Cost(10, 10 * GB)] * 100, 7),
        (64, [Cost(10, 200 * GB)] * 100, 1),
        (64, [Cost(10)], 1),
        (64, [], 1),
    ],
)
def test_the_number_of_processes_follows_cores_work_and_memory(monkeypatch, threads, costs, expected):
    monkeypatch.setattr(workers, "usable_memory", lambda: 100 * GB)
    assert Workers(threads, None).count(costs) == expected
    assert Workers(threads, 3).count(costs) == max(1, min(3, len(costs)))


@pytest.mark.parametrize(
    ("line", "name"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_a_control_group_above_our_own_limits_the_memory(monkeypatch, tmp_path, line, name):
    (limit := tmp_path / name).parent.joinpath("step").mkdir(parents=True)
    limit.write_text("1000\n")
    (limit.parent / "step" / limit.name).write_text("max\n")
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/\n{line}\n")
    monkeypatch.setattr(resources, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(resources, "OWN_CONTROL_GROUPS", tmp_path / "own")
    assert resources.usable_memory() == 1000


@pytest.mark.slow
def test_workers_stay_for_the_next_tasks_although_no_one_asks_beyond_the_last_answer():
    with closing(Workers(6, 2).run([str, float], [Cost(1)] * 2)) as answers:
        first = next(answers)
        started = multiprocessing.active_children()
        assert dict([first, next(answers)]) == {0: "3", 1: 3.0}  # each was given three threads
    assert len(started) >= 2
    assert all(worker.is_alive() for worker in started)


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Relative paths, so that a worker in another folder would not find them as they are."""
    monkeypatch.chdir(tmp_path)
    for number in range(3):
        with pytest.warns(UserWarning, match="Invalid value"):  # and so does a reader, quoting the value
            save_series(
                tmp_path / f"in/Quixote/{number}", stored(seed=number), SeriesNumber=number, StudyInstanceUID="Quixote"
            )
    denoise("in", "expected", "--jobs", 1)
    return "in"


def start(tmp_path, command, accident="pass", **options):
    (folder := tmp_path / f"site{len(list(tmp_path.glob('site*')))}").mkdir()
    (folder / "sitecustomize.py").write_text(ACCIDENT.format(accident))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    return subprocess.Popen(list(map(str, command)), env=environment, text=True, start_new_session=True, **options)


def finished(folder):
    """The files that have their names. A killed process may also leave hidden partial ones."""
    return {name: content for name, content in contents(folder).items() if not name.endswith(".partial")}


def with_accident(tmp_path, accident):
    """The exit code and all that was printed. The pipe closes only when every worker has ended too."""
    command = [*COMMAND, "in", "-o", "out", "--jobs", 2]
    with start(tmp_path, command, accident, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        printed = process.communicate(timeout=120)[0]
    assert "Traceback" not in printed
    assert not IDENTIFIERS.search(printed)
    assert finished(tmp_path / "out").items() <= contents(tmp_path / "expected").items()
    return process.returncode, printed


@pytest.mark.slow
def test_several_processes_give_the_bytes_the_summary_and_the_report_of_one(study, tmp_path, monkeypatch):
    monkeypatch.setattr(dicom_headers, "FILES_PER_TASK", 5)
    save_nifti(tmp_path / "in/t1.nii.gz")
    save_nifti(tmp_path / "in/series.nii", np.stack([stored(seed=seed).T for seed in range(6)], -1))
    np.save(tmp_path / "in/raw.npy", scans.phantom(4, 64, 48, snr=12).kspace)
    (tmp_path / "in/Quixote/0/cut.dcm").write_bytes((tmp_path / "in/Quixote/0/0.dcm").read_bytes()[:700])
    found = []
    for jobs in (1, 2):
        options = ["--json", "--noise-map", "--strength", 0.8, "--report", f"{jobs}.html", "--threads", 2]
        summary = denoise(study, f"out{jobs}", "--jobs", jobs, *options, code=1).summary
        pictures = sorted(re.findall(r'\{"views".*?"count":\d+\}', (tmp_path / f"{jobs}.html").read_text()))
        found.append((summary, contents(tmp_path / f"out{jobs}"), pictures))
    assert found[0] == found[1]
    assert (summary["counts"]["denoised"], summary["counts"]["failed"], len(pictures)) == (15, 1, 6)


@pytest.mark.slow
@pytest.mark.linux
def test_a_killed_worker_loses_nothing(study, tmp_path):
    assert with_accident(tmp_path, "os.kill(os.getpid(), 9)")[0] == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize(
    ("accident", "code", "said"),
    [
        ("os.killpg(0, signal.SIGINT); signal.pause()", 130, ""),
        ("os.kill(os.getsid(0), signal.SIGKILL); signal.pause()", -signal.SIGKILL, ""),
        ("raise OSError(errno.ENOSPC, 'full')", 1, "the disk is full"),
    ],
    ids=["Ctrl-C", "kill", "full disk"],
)
def test_workers_end_with_the_run_and_the_same_command_finishes(study, tmp_path, accident, code, said):
    found, printed = with_accident(tmp_path, accident)
    assert (found, said in printed) == (code, True)
    assert 0 < len(finished(tmp_path / "out")) < 12
    denoise(study, "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")


@contextmanager
def dask(tmp_path, log, *words, accident="pass"):
    """A scheduler or a worker on the loopback address alone, in a folder of its own."""
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", f"distributed.cli.dask_{words[0]}", *words[1:], *local]
    with (
        log.open("w") as stream,
        start(tmp_path, command, accident, stdout=stream, stderr=stream, cwd=log.parent) as process,
    ):
        try:
            until(lambda: re.search("Scheduler at|Registered to", log.read_text()) or process.poll() is not None)
            assert {one.laddr.ip for one in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.linux
def test_a_cluster_gives_the_same_bytes_outlives_a_worker_and_logs_no_identifier(study, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    with ExitStack() as stack:
        stack.enter_context(dask(tmp_path, logs / "scheduler", "scheduler", "--port", 0))
        address = re.findall(r"tcp://127\.0\.0\.1:\d+", (logs / "scheduler").read_text())[0]
        worker = ["worker", address, "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path / "scratch"]
        doomed = stack.enter_context(dask(tmp_path, logs / "first", *worker, accident="os.kill(os.getpid(), 9)"))
        command = [*COMMAND, study, "-o", "out", "--scheduler", address, "--json"]
        client = stack.enter_context(start(tmp_path, command, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        stack.callback(client.kill)
        assert doomed.wait(120) == -signal.SIGKILL
        stack.enter_context(dask(tmp_path, logs / "second", *worker))
        printed, complaints = client.communicate(timeout=120)
    assert (client.returncode, complaints) == (0, "")
    counts = json.loads(printed)["counts"]
    assert (counts["denoised"], counts["already_done"]) == (11, 1)
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
    assert not IDENTIFIERS.search("".join((logs / name).read_text() for name in ("scheduler", "first", "second")))


def test_what_a_cluster_cannot_do_is_refused_before_it_is_asked():
    assert "unpack it" in refusal("study.zip", "out", "--scheduler", "tcp://127.0.0.1:1")
    assert "--jobs" in refusal("study", "out", "--scheduler", "tcp://127.0.0.1:1", "--jobs", 2)
