"""What each stage of the joint denoiser earns: the scores of real series, and of simulated fMRI, with it left out.

python -m benchmarks.joint_ablation
"""

import numpy as np

from benchmarks import in_vivo, quality_series
from benchmarks.data_folder import DATA
from benchmarks.scoring import Case, collect_scores
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.model import load_model
from coil2coil.series.series import Series, Volume

NEVER = (1e6, 2e6)
"""The ends of a ramp that no value reaches, which turns its stage off."""
WITHOUT = {
    "nothing": {},
    "the network's cap on the noise level": {
        "parameters": JointParameters(max_over_network=NEVER, max_over_usual=NEVER)
    },
    "the pooled term in the covariance": {"parameters": JointParameters(pooled_weight=0)},
    "local signal": {"parameters": JointParameters(patch_ramp=NEVER)},
    "lone events": {"parameters": JointParameters(outlier_ramp=NEVER)},
    "removing the floor": {"keep_floor": True},
    "the returned part": {"parameters": JointParameters(returned=0, returned_of_dropped=0)},
    "all of it (`--separately`)": {"separately": True},
}
ROWS = ["series-mean", "series-least-helped", "series-planted-%", "series-dark-bias", "cord-fa-contrast-%"]
ROWS += ["fmri-large-response-%", "lone-event-%"]


def denoise(case: Case, denoiser: Denoiser) -> np.ndarray:
    """Denoise in this process, since the command has no options for the stages."""
    volumes = case.image.T.astype(np.float32)
    series = Series(volumes.shape[1:], [Volume()] * len(volumes), volumes.__getitem__, np.diag(case.voxel_size))
    return np.stack([result.image for result in denoiser(series)]).T.astype(float)


def main() -> None:
    model = load_model()
    cases, fmri = in_vivo.build_series_cases(), quality_series.fmri_case(DATA / "series/epi.nii.gz")
    print("| left out |", " | ".join(ROWS), "|\n" + "|---" * (len(ROWS) + 1) + "|")
    for name, settings in WITHOUT.items():
        denoiser = Denoiser(model, **settings)
        scores = collect_scores(cases, {case.name: denoise(case, denoiser) for case in cases}, in_vivo.WORST_OF)
        scores |= fmri.score({fmri.name: denoise(fmri, denoiser)})
        print(f"| {name} |", " | ".join(f"{scores[row]:.3g}" for row in ROWS), "|", flush=True)


if __name__ == "__main__":
    main()
