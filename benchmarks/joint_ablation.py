"""What each stage of the joint denoiser earns on the real series of `in_vivo`: the scores with that stage left out.

python -m benchmarks.joint_ablation --data DATA
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import in_vivo
from benchmarks.quality import DATA, Case
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.model import load_model
from coil2coil.series.series import Series, Volume

NEVER = (1e6, 2e6)
WITHOUT = {
    "nothing": {},
    "the network's cap on the noise level": {"parameters": Parameters(max_over_network=NEVER, max_over_usual=NEVER)},
    "the pooled term in the covariance": {"parameters": Parameters(pooled_weight=0)},
    "local signal": {"parameters": Parameters(patch_ramp=NEVER)},
    "lone events": {"parameters": Parameters(outlier_ramp=NEVER)},
    "removing the floor": {"keep_floor": True},
    "the returned part": {"parameters": Parameters(returned=0, returned_of_dropped=0)},
    "all of it (`--separately`)": {"separately": True},
}
ROWS = ["series-mean", "series-least-helped", "series-planted-%", "series-dark-bias", "cord-fa-contrast-%"]


def denoise(case: Case, denoiser: Denoiser) -> np.ndarray:
    volumes = case.image.T.astype(np.float32)
    series = Series(volumes.shape[1:], [Volume()] * len(volumes), volumes.__getitem__, np.diag(case.voxel))
    return np.stack([result.image for result in denoiser(series)]).T.astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    model, cases = load_model(), in_vivo.build_cases(parser.parse_args().data / "in_vivo", "series")
    print("| left out |", " | ".join(ROWS), "|\n" + "|---" * (len(ROWS) + 1) + "|")
    for name, settings in WITHOUT.items():
        scores = in_vivo.table(cases, {case.name: denoise(case, Denoiser(model, **settings)) for case in cases})
        print(f"| {name} |", " | ".join(f"{scores[row]:.3g}" for row in ROWS), "|", flush=True)


if __name__ == "__main__":
    main()
