"""Choosing the device, and joining the other processes where torchrun or srun started several."""

import os

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment

from coil2coil.cores import usable_cores
from coil2coil.errors import InputError


def _processes() -> tuple[int, int]:
    """How many there are in all, and on this node."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        return int(os.environ["WORLD_SIZE"]), int(os.environ["LOCAL_WORLD_SIZE"])
    # Only srun sets the step's variables. A batch script that runs the command itself has just one process.
    total = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    return total, total // int(os.environ.get("SLURM_STEP_NUM_NODES", 1))


def launch(device: str) -> Fabric:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {device!r}; choose auto, cpu or cuda")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError('PyTorch finds no CUDA GPU; install its CUDA build, or use `device="cpu"`')
    accelerator = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    total, here = _processes()
    if total == 1:
        return Fabric(accelerator=accelerator, devices=1, plugins=[LightningEnvironment()])
    fabric = Fabric(accelerator=accelerator, devices=here, num_nodes=total // here, strategy="ddp")
    fabric.launch()
    return fabric


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than 32 bits."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
