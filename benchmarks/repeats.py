"""What fine-tuning on a site's own repeats gains on real scans.

    python benchmarks/repeats.py FOLDER [--minutes 5] [SCAN ...]

Each multi-slice scan in in_vivo/repeats is cut into two halves. A model trains on the first half's slices, and is
scored beside the bundled one on the second half's. The minutes are CPU time, so a busy machine gives the same number
of steps; run it on one thread. FOLDER receives the models, which are for measuring only. To see what one has
forgotten, give it to benchmarks/quality.py.

"plain" compares the first repeat with the mean of the others as they are, less that mean's own noise. It owes nothing
to the alignment and the masks that training uses. "evaluate" is what `coil2coil evaluate --repeats` reports.
"""

import argparse
import time
from pathlib import Path
from unittest import mock

import nibabel
import numpy as np
from scipy import ndimage

import coil2coil

SCANS = ("m4raw_t1_0p3t", "m4raw_flair_0p3t", "pelvis_dce_3t", "neck_epi", "prostate_b0_3t")
TISSUE = 0.15
"""Of the 99th percentile."""


def plain_gain(repeats: nibabel.Nifti1Image, model: Path | None) -> float:
    volumes = repeats.get_fdata()
    noisy, reference = volumes[..., 0], volumes[..., 1:].mean(-1)
    bright = ndimage.gaussian_filter(reference, (1, 1, 0)) > TISSUE * np.percentile(reference, 99)
    plane = ndimage.generate_binary_structure(2, 1)[..., None]
    tissue = ndimage.binary_erosion(ndimage.binary_fill_holes(bright, plane), np.ones((3, 3, 1)))
    denoised = coil2coil.denoise(repeats.slicer[..., 0], model=model).get_fdata()
    before, after = (np.mean((image - reference)[tissue] ** 2) for image in (noisy, denoised))
    own = before / volumes.shape[-1]
    return float(10 * np.log10((before - own) / (after - own)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scans", nargs="*", default=SCANS)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--minutes", type=float, default=5)
    options = parser.parse_intermixed_args()
    rises = []
    for name in options.scans:
        image = nibabel.load(options.data / "in_vivo" / "repeats" / f"{name}.nii.gz")
        half, model = image.shape[2] // 2, options.folder / f"{name}.onnx"
        training, scored = image.slicer[:, :, :half], image.slicer[:, :, half:]
        with mock.patch("coil2coil.training.loop.time", monotonic=time.process_time):
            result = coil2coil.train(training, model, repeats=True, minutes=options.minutes, cache_gb=0, overwrite=True)
        plain = [plain_gain(scored, one) for one in (None, model)]
        scores = [coil2coil.evaluate(scored, repeats=True, model=one) for one in (None, model)]
        rises.append((plain[1] - plain[0], scores[1].gain_db - scores[0].gain_db))
        print(
            f"{name}: plain {plain[0]:.2f} -> {plain[1]:.2f} dB; "
            f"evaluate {scores[0].gain_db:.2f} -> {scores[1].gain_db:.2f} dB; "
            f"held out in training {result.start_gain_db:.2f} -> {result.gain_db:.2f} dB in {result.steps} steps",
            flush=True,
        )
    print("mean rise: plain {:.2f} dB, evaluate {:.2f} dB".format(*np.mean(rises, 0)))


if __name__ == "__main__":
    main()
