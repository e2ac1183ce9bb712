"""What each stage of the joint denoiser earns: the scores of real series, and of simulated fMRI, with it left out.

python -m benchmarks.joint_ablation --data DATA
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import in_vivo, quality_series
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
ROWS += ["fmri-large-response-%", "lone-event-%"]


def denoise(case: Case | quality_series.Case, denoiser: Denoiser) -> np.ndarray:
    volumes = case.image.T.astype(np.float32)
    series = Series(volumes.shape[1:], [Volume()] * len(volumes), volumes.__getitem__, np.diag(case.voxel))
    return np.stack([result.image for result in denoiser(series)]).T.astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data, model = parser.parse_args().data, load_model()
    cases, fmri = in_vivo.build_cases(data / "in_vivo", "series"), quality_series.fmri_case(data / "series/epi.nii.gz")
    print("| left out |", " | ".join(ROWS), "|\n" + "|---" * (len(ROWS) + 1) + "|")
    for name, settings in WITHOUT.items():
        denoiser = Denoiser(model, **settings)
        scores = in_vivo.table(cases, {case.name: denoise(case, denoiser) for case in cases})
        scores |= fmri.score(denoise(fmri, denoiser))
        print(f"| {name} |", " | ".join(f"{scores[row]:.3g}" for row in ROWS), "|", flush=True)


if __name__ == "__main__":
    main()
