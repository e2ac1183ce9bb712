"""Rebuild the bundled model: torchrun --standalone --nproc-per-node 2 experiments/bundled/build.py DATA RUN_FOLDER

DATA holds anatomy/train and raw. The same command resumes a stopped run. The model is RUN_FOLDER/bundled.onnx.
"""

import argparse
import os
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from anatomy import Volume, load_volumes
from real import load_slices
from stream import NEIGHBOURS, Mix, Stream

from coil2coil import __version__
from coil2coil.files import atomic_write
from coil2coil.inference.model import load_model
from coil2coil.inference.volume import denoise_stack
from coil2coil.training.checkpoint import History
from coil2coil.training.cluster import launch
from coil2coil.training.examples import Example
from coil2coil.training.export import export, load_network
from coil2coil.training.loop import Batch, Plan, fit
from coil2coil.training.networks import Network, build_network
from coil2coil.training.soap import Soap

SEED = 0
CLEANING_STRENGTH = 0.85
"""A trace of the anatomy's own noise stays, and with it the fine texture that the first model takes for noise."""
CREDITS = (
    "Lesjak et al. 2016 MS lesion database (CC BY); neurolabusc dcm_qa sets (BSD-2); FNNDSC/data (Apache-2.0); "
    "studyforrest (PDDL); TCIA Vestibular-Schwannoma-SEG, Shapey et al. 2021 (CC BY 4.0); TCIA PROSTATEx, Litjens et "
    "al. 2017 (CC BY 3.0); Sunnybrook Cardiac Data (CC0); sct_testing_data, pydicom-data, lab-midas "
    "ismrm-moco-workshop, MR-Physics-with-Pulseq (MIT); dbdicom (Apache-2.0)"
)


@dataclass(frozen=True)
class Stage:
    """Each stage goes on from the one before. The first one's model cleans the anatomy for the others."""

    steps: int
    rates: tuple[float, float]
    """The learning rate runs in a straight line between these."""
    mix: Mix = field(default_factory=Mix)
    harm: float = 0
    """Extra weight on patches that come out worse than they went in. The log alone would all but give them up."""


CAREFUL = Mix(spot_emphasis=5, odds_3d=3.6, shuffled=0.015)
STAGES = [
    Stage(2000, (6e-3, 6e-4), Mix(spots=6e-4, uneven_air=0)),
    Stage(6000, (3e-3, 2.2e-3)),
    Stage(950, (2e-3, 1.75e-3), CAREFUL),
    Stage(4500, (1.75e-3, 7e-4), replace(CAREFUL, patterns=0.04)),
    Stage(5400, (1.2e-3, 0), replace(CAREFUL, patterns=0.08, spot_emphasis=3), harm=2.5),
]


def patch_means(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (values * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 1e-6)


def loss(network: torch.nn.Module, batch: Batch, harm: float) -> torch.Tensor:
    """The log of each patch's error, so that a decibel counts the same at any SNR, and the error of the noise level."""
    output, log_noise = network(batch["input"], with_noise=True)
    weight = batch["weight"]
    noise = torch.where(weight > 0, batch["noise"], 1)
    error = patch_means(((output - batch["label"]) / noise) ** 2, weight)
    level_error = patch_means((log_noise - noise.log()).abs(), weight)
    worse = torch.relu(torch.sqrt(error + 1e-6) - 1.1)
    return torch.mean(torch.log(error + 0.1) + 0.2 * level_error + harm * worse)


@torch.no_grad()
def mean_gain(network: Network, batches: list[Example]) -> float:
    gains = []
    for batch in batches:
        slices, label, tissue = map(torch.from_numpy, (batch.input, batch.label, batch.weight == 1))
        output = network(slices.to(next(network.parameters()).device)).cpu()
        before, after = (patch_means((image - label) ** 2, tissue) for image in (network.centre(slices), output))
        gains.append(10 * torch.log10(before / after)[tissue.sum((1, 2, 3)) > 200])
    return float(torch.cat(gains).mean())


def cleaned(volume: Volume, model: Path, folder: Path) -> Volume:
    path = folder / f"{volume.name}.npy"
    if not path.exists():
        image = denoise_stack(volume.image, load_model(model), voxel_size=volume.voxel_size, strength=CLEANING_STRENGTH)
        with atomic_write(path) as stream:
            np.save(stream, image)
    return replace(volume, image=np.load(path), cleaned=True)


def report(share: float, history: History) -> None:
    if history.gains[-1][0] == history.step and os.environ.get("RANK", "0") == "0":
        print(
            f"{share:4.0%} step {history.step}, {history.seconds:.0f} s, gain {history.gains[-1][1]:.3f} dB", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    fabric = launch(args.device)
    torch.set_flush_denormal(True)
    torch.manual_seed(SEED)

    volumes = load_volumes(args.data / "anatomy/train", held_out=False)
    real = load_slices(args.data / "raw")
    held_out = Stream(load_volumes(args.data / "anatomy/train", held_out=True), [], Mix(), SEED + 10_000)
    validation = [held_out(10 * n) for n in range(60 * fabric.is_global_zero)]
    del held_out
    network = build_network("unet", {"neighbours": NEIGHBOURS})

    for number, stage in enumerate(STAGES):
        model = args.folder / f"stage{number}.onnx"
        if not model.exists():
            plan = Plan(
                batches=Stream(volumes, real, stage.mix, SEED + 100 * number + fabric.global_rank),
                loss=partial(loss, harm=stage.harm),
                rate=lambda step, share, rates=stage.rates: min(1, (step + 1) / 50) * np.interp(share, (0, 1), rates),
                validate=lambda network: mean_gain(network, validation),
                checkpoint=model.with_suffix(".checkpoint"),
                identity=f"stage {number}",
                steps=stage.steps,
                checkpoint_seconds=30,
            )
            history = fit(fabric, network, Soap(network.parameters(), stage.rates[0]), plan, report).history
            card = {
                "made_by": f"coil2coil {__version__}, experiments/bundled",
                "method": "c2c-null",
                "data": f"simulated coils over {len(volumes)} real volumes and generated phantoms; 2 real raw slices",
                "training": f"{sum(done.steps for done in STAGES[: number + 1])} steps on {fabric.device.type}",
                "seed": SEED,
                "held-out gain": f"{history.gains[-1][1]:.2f} dB on simulated exports of three other people",
                "credits": CREDITS,
            }
            if fabric.is_global_zero:
                with atomic_write(model) as stream:
                    stream.write(export(network, "scale", card))
            fabric.barrier()
        network, _ = load_network(model)
        if number == 0:
            for volume in volumes[fabric.global_rank :: fabric.world_size]:
                cleaned(volume, model, args.folder / "cleaned")
            fabric.barrier()
            volumes = [cleaned(volume, model, args.folder / "cleaned") for volume in volumes]

    if fabric.is_global_zero:
        with atomic_write(args.folder / "bundled.onnx") as stream:
            stream.write(model.read_bytes())


if __name__ == "__main__":
    main()
