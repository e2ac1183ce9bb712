"""A spool that a release left is stored data. The release's own code, from git, writes it here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from simulated_node import SETTLE, instance

pytestmark = [pytest.mark.slow, pytest.mark.posix]
RELEASE = "d0457a8"
FILL_THE_SPOOL = """
import pathlib, types, coil2coil.serve.node as node, coil2coil.serve.receiving as receiving
from coil2coil.serve.settings import NodeSettings
from coil2coil.serve.spool import files

old = node.Node(NodeSettings("spool", ("SCANNER",), "PACS@127.0.0.1:1"))
spool = old.spool
spool.claim()

def receive(series):
    before = set(spool.series())
    for path in sorted(pathlib.Path().glob(f"{series}_*.dcm")):
        request = types.SimpleNamespace(AffectedSOPClassUID="1.2.840.10008.5.1.4.1.1.4")
        event = types.SimpleNamespace(assoc=request, request=request, encoded_dataset=path.read_bytes)
        assert receiving._store(event, spool) == 0
    return (set(spool.series()) - before).pop()

old._denoise(receive(1))  # the destination refused its outputs
(batch,) = spool.root.glob("out/*")
spool.fail(files(batch), batch, "the destination answered 0xA900")
node.shutil.rmtree(batch)
old._denoise(receive(2))  # its outputs wait, and its sources linger
spool.mark(receive(3), "begun")  # the node was killed while it denoised this one
receive(4)  # half of it has come
failed = receive(5)  # it could not be denoised
spool.fail(files(failed), failed, "there is not enough memory")
spool.mark(failed, spool.state(failed))
"""


def test_the_spool_of_release_0_6_0_is_delivered(start, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy of the project lacks commit {RELEASE}")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=tmp_path, check=True)
    for series in range(1, 6):
        for index in range(2):
            (tmp_path / f"{series}_{index}.dcm").write_bytes(instance(series, index)[1])
    environment = os.environ | {"PYTHONPATH": "src"}
    subprocess.run([sys.executable, "-c", FILL_THE_SPOOL], cwd=tmp_path, env=environment, check=True)

    sim = start(linger=1e9, keep_failed=1e4)
    before = sim.status
    assert (before.n_series_to_denoise, before.n_instances_to_deliver) == (2, 2)
    assert list(before.n_failed_instances.values()) == [2, 2]
    for name in before.failures:
        sim.spool.request_retry(name)
    sim.send(4, [2, 3])
    sim.wait(SETTLE)
    sim.send(2, [2])
    sim.wait(SETTLE)
    assert {number: (text, len(sources)) for number, text, sources in sim.archive.series()} == {
        50001: ("t2_tse denoised", 2),
        50002: ("t2_tse denoised", 2),
        50003: ("t2_tse denoised", 2),
        50004: ("t2_tse denoised", 4),
        50005: ("t2_tse denoised", 2),
        99001: ("t2_tse denoised (version 2)", 3),
    }
    assert (sim.archive.n_tries, sim.status.failures, sim.status.longest_wait) == (15, {}, None)
    assert (sim.root / "version").read_text() == "2\n"
