"""One process under torchrun or srun. Trains, notes what it saw, and on "kill" dies without warning half-way."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import coil2coil
from coil2coil.training import loop, run
from coil2coil.training.data import cache as caches

site, cache, folder, mode = sys.argv[1:]


def watched_fit(fabric, network, optimiser, config, progress):
    steps, sums = [], []

    def batches(step):
        batch = config.batches(step)
        steps.append(step)
        sums.extend(batch.input.sum((1, 2, 3)))
        return batch

    def watch(share, history):
        if mode == "kill" and history.step == 4:
            os.kill(os.getpid(), signal.SIGKILL)

    watched = replace(config, batches=batches, checkpoint_seconds=0, n_validations=1)
    state = loop.fit(fabric, network, optimiser, watched, watch)
    weights = torch.cat([weight.detach().flatten() for weight in network.parameters()])
    np.savez(Path(folder, f"rank{fabric.global_rank}.npz"), steps=steps, sums=sums, weights=weights.numpy())
    return state


def watched_build(job, *rest, build=caches._build_entry):
    with Path(folder, "prepared.txt").open("a") as log:
        log.write(f"{job.source.files[0].name}\n")
    build(job, *rest)


run.fit, caches._build_entry = watched_fit, watched_build
coil2coil.train(site, Path(folder, "m.onnx"), start="scratch", epochs=1, batch_size=10, cache=cache, device="cpu")
