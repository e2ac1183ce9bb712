"""Choosing the device, and joining the other processes where torchrun or srun started several."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning_fabric.strategies import DDPStrategy

from coil2coil.cores import usable_cores
from coil2coil.errors import InputError
from coil2coil.training.cache import Team

PATIENCE = timedelta(days=1)
"""One process may need hours longer than another to prepare its files."""


@dataclass(frozen=True)
class Place:
    """A process among the others, and where they meet."""

    rank: int
    size: int
    rank_on_node: int
    address: str
    port: int


def find_place() -> Place | None:
    """None for a lone process. The job's variables would mislead: only those of srun's step count its processes."""
    env = os.environ
    if int(env.get("WORLD_SIZE", 1)) > 1 and "LOCAL_WORLD_SIZE" in env:
        ranks = int(env["RANK"]), int(env["WORLD_SIZE"]), int(env["LOCAL_RANK"])
        return Place(*ranks, env["MASTER_ADDR"], int(env["MASTER_PORT"]))
    if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        ranks = int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_LOCALID"])
        first = SLURMEnvironment.resolve_root_node_address(env["SLURM_STEP_NODELIST"])
        address = "127.0.0.1" if env["SLURM_STEP_NUM_NODES"] == "1" else first
        port = 15000 + (101 * int(env["SLURM_JOB_ID"]) + int(env["SLURM_STEP_ID"])) % 15000
        return Place(*ranks, env.get("MASTER_ADDR", address), int(env.get("MASTER_PORT", port)))
    return None


class _Started(LightningEnvironment):
    """Shows Fabric each process as a node with one device, so that it does not matter how they are spread."""

    creates_processes_externally = True

    def __init__(self, place: Place) -> None:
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
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {device!r}; choose auto, cpu or cuda")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError('PyTorch finds no CUDA GPU; install its CUDA build, or use `device="cpu"`')
    accelerator = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    if not (place := find_place()):
        return Fabric(accelerator=accelerator, devices=1, plugins=[LightningEnvironment()])
    devices = [place.rank_on_node % torch.cuda.device_count()] if accelerator == "cuda" else 1
    strategy = DDPStrategy(cluster_environment=_Started(place), timeout=PATIENCE)
    fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=place.size, strategy=strategy)
    fabric.launch()
    return fabric


def team(fabric: Fabric) -> Team:
    def gather(own: Any) -> list[Any]:
        return [fabric.broadcast(own, rank) for rank in range(fabric.world_size)]

    return Team(fabric.global_rank, fabric.world_size, gather)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than 32 bits."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
