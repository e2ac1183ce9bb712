import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import coil2coil
from coil2coil.training.distributed import DistributedLaunch, find_distributed_launch

SCRIPT = Path(__file__).with_name("two_ranks.py")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "bash", "SLURM_NTASKS": "8", "SLURM_NODELIST": "n[1-4]"}


def step(rank, n_tasks=2, n_nodes=1, nodes="n2"):
    """What srun adds to the variables of salloc."""
    own = {"PROCID": rank, "LOCALID": rank // n_nodes, "STEP_ID": 3, "STEP_NODELIST": nodes}
    own |= {"STEP_NUM_TASKS": n_tasks, "STEP_NUM_NODES": n_nodes}
    return ALLOCATION | {f"SLURM_{name}": str(value) for name, value in own.items()}


@pytest.mark.parametrize(
    ("variables", "place"),
    [(ALLOCATION, None), (step(0, 1), None), (step(2, 3, 2, "n[3-4]"), DistributedLaunch(2, 3, 1, "n3", 15710))],
)
def test_only_the_step_says_who_takes_part(monkeypatch, variables, place):
    monkeypatch.setattr(os, "environ", variables)
    assert find_distributed_launch() == place


def test_two_processes_share_the_work_and_resume_under_the_other_launcher(site, tmp_path):
    arguments = [SCRIPT, site, tmp_path / "cache", tmp_path]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    killed = subprocess.run(
        [*torchrun, "--nproc-per-node=2", *arguments, "kill"], capture_output=True, env=os.environ | LOOPBACK
    )
    assert killed.returncode != 0
    assert (tmp_path / "m.checkpoint").exists()
    tasks = [
        subprocess.Popen([sys.executable, *arguments, "finish"], env=os.environ | LOOPBACK | step(rank))
        for rank in range(2)
    ]
    assert [task.wait() for task in tasks] == [0, 0]

    assert sorted((tmp_path / "prepared.txt").read_text().split()) == sorted(path.name for path in site.glob("*.h5"))
    first, second = (np.load(tmp_path / f"rank{rank}.npz") for rank in range(2))
    assert first["steps"].min() > 0
    assert set(first["sums"]).isdisjoint(second["sums"])
    np.testing.assert_array_equal(first["weights"], second["weights"])
    assert coil2coil.load_model(tmp_path / "m.onnx").info.card["training"].startswith("8 steps of 20")
