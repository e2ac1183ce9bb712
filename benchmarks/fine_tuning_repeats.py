"""What fine-tuning on a site's own repeats gains on real scans.

    python -m benchmarks.fine_tuning_repeats FOLDER [--minutes 5] [SCAN ...]

Each multi-slice scan in in_vivo/repeats is cut into two halves. A model trains on the first half's slices, and is
scored beside the bundled one on the second half's. The minutes are CPU time, so a busy machine gives the same number
of steps; run it on one thread. FOLDER receives the models, which are for measuring only. To see what one has
forgotten, score it with benchmarks.quality.

"plain" compares the first repeat with the mean of the others as they are, less that mean's own noise. It owes nothing
to the alignment and the masks that training uses. "evaluate" is what `coil2coil evaluate --repeats` reports.
"""

import time
from pathlib import Path
from unittest import mock

import nibabel
import numpy as np

import coil2coil
from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser, gain_against_others

SCANS = ("m4raw_t1_0p3t", "m4raw_flair_0p3t", "pelvis_dce_3t", "neck_epi", "prostate_b0_3t")


def plain_gain(repeats: nibabel.Nifti1Image, model: Path | None) -> float:
    """Return the first repeat's gain in dB against the mean of the others, with no alignment."""
    denoised = coil2coil.denoise(repeats.slicer[..., 0], model=model).get_fdata()
    return gain_against_others(denoised, repeats.get_fdata())


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scans", nargs="*", default=SCANS)
    parser.add_argument("--minutes", type=float, default=5)
    options = parser.parse_intermixed_args()
    rises = []
    for name in options.scans:
        image = nibabel.load(DATA / "in_vivo" / "repeats" / f"{name}.nii.gz")
        half, model = image.shape[2] // 2, options.folder / f"{name}.onnx"
        training, scored = image.slicer[:, :, :half], image.slicer[:, :, half:]
        with mock.patch("coil2coil.training.loop.time", monotonic=time.process_time):
            result = coil2coil.train(training, model, repeats=True, minutes=options.minutes, cache_gb=0, overwrite=True)
        noise_map_ratio = coil2coil.evaluate(image, repeats=True).noise_map_ratio
        plain = [plain_gain(scored, one) for one in (None, model)]
        scores = [coil2coil.evaluate(scored, repeats=True, model=one) for one in (None, model)]
        rises.append((plain[1] - plain[0], scores[1].gain_db - scores[0].gain_db))
        print(
            f"{name}: noise map {noise_map_ratio:.2f}; plain {plain[0]:.2f} -> {plain[1]:.2f} dB; "
            f"evaluate {scores[0].gain_db:.2f} -> {scores[1].gain_db:.2f} dB; "
            f"held out in training {result.start_gain_db:.2f} -> {result.gain_db:.2f} dB in {result.steps} steps",
            flush=True,
        )
    print("mean rise: plain {:.2f} dB, evaluate {:.2f} dB".format(*np.mean(rises, 0)))


if __name__ == "__main__":
    main()
