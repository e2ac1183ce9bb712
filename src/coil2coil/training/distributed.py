"""Choosing the device, and joining the other processes where torchrun or srun started several."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning_fabric.strategies import DDPStrategy

from coil2coil.errors import InputError
from coil2coil.resources import usable_cores
from coil2coil.training.data.cache import ProcessGroup

COLLECTIVE_TIMEOUT = timedelta(days=1)
"""How long a process waits for the others. One may need hours longer than another to prepare its files."""
FIRST_PORT, N_PORTS = 15000, 15000
"""The range from which a SLURM step takes the port that its processes meet at."""
PORTS_PER_JOB = 101
"""The distance between the ports of consecutive jobs, so that the steps of two jobs on one node do not collide."""


@dataclass(frozen=True)
class DistributedLaunch:
    """This process's place among those that a launcher started.

    Attributes:
        rank: Its number among all of them.
        size: The number of processes.
        rank_on_node: Its number among those on its own machine.
        address: The host of the first process, where they meet.
        port: The port there.
    """

    rank: int
    size: int
    rank_on_node: int
    address: str
    port: int


def find_distributed_launch() -> DistributedLaunch | None:
    """Read what torchrun or srun put in the environment. Return None for a lone process.

    The variables of a SLURM job describe its whole allocation. Only those of srun's step count the processes that
    were really started.
    """
    env = os.environ
    if int(env.get("WORLD_SIZE", 1)) > 1 and "LOCAL_WORLD_SIZE" in env:
        return DistributedLaunch(
            rank=int(env["RANK"]),
            size=int(env["WORLD_SIZE"]),
            rank_on_node=int(env["LOCAL_RANK"]),
            address=env["MASTER_ADDR"],
            port=int(env["MASTER_PORT"]),
        )
    if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        first_node = SLURMEnvironment.resolve_root_node_address(env["SLURM_STEP_NODELIST"])
        address = "127.0.0.1" if env["SLURM_STEP_NUM_NODES"] == "1" else first_node
        port = FIRST_PORT + (PORTS_PER_JOB * int(env["SLURM_JOB_ID"]) + int(env["SLURM_STEP_ID"])) % N_PORTS
        return DistributedLaunch(
            rank=int(env["SLURM_PROCID"]),
            size=int(env["SLURM_STEP_NUM_TASKS"]),
            rank_on_node=int(env["SLURM_LOCALID"]),
            address=env.get("MASTER_ADDR", address),
            port=int(env.get("MASTER_PORT", port)),
        )
    return None


class _LaunchedEnvironment(LightningEnvironment):
    """Shows Fabric each process as a node with one device, so that it does not matter how they are spread."""

    creates_processes_externally = True

    def __init__(self, place: DistributedLaunch) -> None:
        super().__init__()
        self.place = place

    @property
    def main_address(self) -> str:
        return self.place.address

    @property
    def main_port(self) -> int:
        return self.place.port

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.place.rank


def launch(device: str) -> Fabric:
    """Set up training on "cpu", "cuda" or "auto", together with any other processes of the same launch."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {device!r}; choose auto, cpu or cuda")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError('PyTorch finds no CUDA GPU; install its CUDA build, or use `device="cpu"`')
    accelerator = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    if not (place := find_distributed_launch()):
        return Fabric(accelerator=accelerator, devices=1, plugins=[LightningEnvironment()])
    devices = [place.rank_on_node % torch.cuda.device_count()] if accelerator == "cuda" else 1
    strategy = DDPStrategy(cluster_environment=_LaunchedEnvironment(place), timeout=COLLECTIVE_TIMEOUT)
    fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=place.size, strategy=strategy)
    fabric.launch()
    return fabric


def process_group(fabric: Fabric) -> ProcessGroup:
    """Describe Fabric's processes to the cache, which does not import PyTorch."""

    def gather(own: Any) -> list[Any]:
        return [fabric.broadcast(own, rank) for rank in range(fabric.world_size)]

    return ProcessGroup(fabric.global_rank, fabric.world_size, gather)


def has_bfloat16(device: torch.device) -> bool:
    """Say whether the device has bfloat16 in hardware. Emulated, it is slower than 32 bits."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
