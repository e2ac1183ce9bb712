"""Random series with a known truth, denoised together and volume by volume.

    python -m benchmarks.random_series 300            # that many draws, over real anatomy and phantoms in turn

A draw has 2 to 300 volumes of repeats, echoes or diffusion weighting. Motion, drift, duplicates, a mask, unequal
noise, unrelated volumes and a steep phase are each added by chance. A complex draw is also held against its magnitude.
Each draw that ends worse than its input, or over 0.3 dB behind one of those alternatives, is printed.
"""

from dataclasses import dataclass

import nibabel
import numpy as np
from scipy import ndimage

import coil2coil
from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser, gain_db
from coil2coil.denoising.model import Model
from coil2coil.simulation.head_phantom import head_phantom

SIDE, N_SLICES = 56, 2
TOLERANCE_DB = 0.3


@dataclass(frozen=True)
class Draw:
    """One random series. Its images are (x, y, z, n_volumes)."""

    truth: np.ndarray
    noisy: np.ndarray
    sigma: np.ndarray  # of each volume
    about: str


def phantom(rng: np.random.Generator) -> np.ndarray:
    """Return the generated head in a random orientation, with a random texture."""
    head = np.rot90(np.moveaxis(head_phantom(N_SLICES + 2, SIDE)[1:-1], 0, 2), rng.integers(4))
    return head * (1 + 0.25 * np.tanh(3 * smooth_field(rng, 2)))


def real_anatomy(rng: np.random.Generator, volumes: list[np.ndarray]) -> np.ndarray:
    """Cut a square from near the middle of a scan, at half its resolution so that its own noise is small."""
    volume = volumes[rng.integers(len(volumes))]
    x, y = (rng.integers(max(1, n // 2 - SIDE)) for n in volume.shape[:2])
    z = rng.integers(volume.shape[2] // 3, volume.shape[2] * 2 // 3)
    halved = ndimage.gaussian_filter(volume[:, :, z : z + N_SLICES], (0.8, 0.8, 0))[::2, ::2]
    square = halved[x : x + SIDE, y : y + SIDE]
    return square / np.percentile(square, 95)


def smooth_field(rng: np.random.Generator, width: float) -> np.ndarray:
    """Return white noise that is smoothed by a Gaussian of `width` pixels, with a standard deviation of 1."""
    field = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE, N_SLICES)), (width, width, 1))
    return field / field.std()


def draw(seed: int, volumes: list[np.ndarray] | None = None) -> Draw:
    """Draw a series over real anatomy if `volumes` are given, and else over phantoms."""
    rng = np.random.default_rng(seed)

    def anatomy() -> np.ndarray:
        return real_anatomy(rng, volumes) if volumes else phantom(rng)

    n = round(2 * 150 ** rng.random() ** 1.5)  # from 2 to 300 volumes, mostly few
    snr = 4 * 10 ** rng.random()  # from 4 to 40
    base, time, kind = anatomy()[..., None], np.linspace(0, 1, n), rng.choice(["repeats", "echoes", "diffusion"])
    if kind == "echoes":
        truth = base * np.exp(-time * (2 - base.clip(0, 1.5)))
    elif kind == "diffusion":
        fibres = 1.5 * smooth_field(rng, 5)[..., None] - rng.uniform(0, np.pi, n)
        truth = base * np.exp(-(0.4 + 0.8 * np.cos(fibres) ** 2) * (time > 0))
    else:
        truth = np.repeat(base, n, -1)
    chances = {"motion": 0.4, "drift": 0.3, "duplicates": 0.2, "mask": 0.25, "unequal": 0.25, "unrelated": 0.2}
    effects = [name for name, chance in (chances | {"phase": 0.25}).items() if rng.random() < chance]
    sigma = np.full(n, np.mean(base[base > 0.2]) / snr)

    if "unrelated" in effects:
        for index in rng.choice(n, min(n, rng.integers(1, 9)), replace=False):
            truth[..., index] = anatomy()
    if "motion" in effects:
        for index, shift in enumerate(rng.normal(0, 0.1 * 30 ** rng.random(), (n, 2))):
            truth[..., index] = ndimage.shift(truth[..., index], (*shift, 0), order=1, mode="nearest")
    if "drift" in effects:
        truth *= 1 + 0.05 * smooth_field(rng, 12)[..., None] * time
    if "unequal" in effects:
        sigma *= np.exp(rng.normal(0, 0.5, n) * (rng.random(n) < 0.5))
    signal = truth.astype(complex)
    if "phase" in effects:
        field = smooth_field(rng, 8)
        field *= rng.uniform(0.3, 3) / np.abs(np.gradient(field, axis=(0, 1))).max()  # radians a pixel, at most
        signal *= np.exp(1j * field[..., None] * (time + 0.1) / 1.1)
    noisy = signal + sigma * (rng.normal(size=truth.shape) + 1j * rng.normal(size=truth.shape))
    noisy = noisy if "phase" in effects else np.abs(noisy)
    if "duplicates" in effects:
        order = rng.permutation(n)
        n_computed = min(n // 2, rng.integers(1, 4))
        for target in order[:n_computed]:
            sources = rng.choice(order[n_computed:], 1 if "phase" in effects else rng.integers(1, 4))
            for array in (truth, noisy, sigma):
                array[..., target] = array[..., sources].mean(-1)
    if "mask" in effects:
        kept = np.hypot(*(np.indices((SIDE, SIDE)) / SIDE - rng.uniform(0.4, 0.6, (2, 1, 1)))) < 0.42
        truth[~kept], noisy[~kept] = 0, 0
    return Draw(truth, noisy, sigma, f"{n} {kind} at SNR {snr:.0f}: {', '.join(effects) or 'plain'}")


def gains(one: Draw, model: Model) -> dict[str, float]:
    """Return the gain in dB of each way to denoise a draw, over the tissue, with each volume's error in its own σ."""
    tissue = one.truth.max(-1) > 0.2

    def error(image: np.ndarray) -> float:
        return float(np.mean(((np.abs(image) - one.truth) / one.sigma)[tissue] ** 2))

    def gain(image: np.ndarray, separately: bool) -> float:
        denoised = coil2coil.denoise(image, voxel_size=(2, 2, 2), model=model, separately=separately)
        return gain_db(error(image), error(denoised))

    found = {"together": gain(one.noisy, False), "separately": gain(one.noisy, True)}
    return found | {"magnitude": gain(np.abs(one.noisy), False)} if np.iscomplexobj(one.noisy) else found


def holds(found: dict[str, float]) -> bool:
    """Say whether denoising together did good, and came within the tolerance of every alternative."""
    return found["together"] > max(0, max(found.values()) - TOLERANCE_DB)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    volumes = [nibabel.load(path).get_fdata(dtype="f4") for path in sorted(DATA.glob("anatomy/test/*.nii.gz"))]
    model, results = coil2coil.load_model(), []
    for seed in range(options.first, options.first + options.count):
        one = draw(seed, volumes if seed % 2 else None)
        results.append(found := gains(one, model))
        if not holds(found):
            print(f"seed {seed}, {one.about}:", *(f"{name} {gain:.2f}" for name, gain in found.items()), flush=True)
    least = min(found["together"] for found in results)
    print(f"{sum(map(holds, results))} of {len(results)} draws hold; least gain {least:.2f} dB")
    for other in ("separately", "magnitude"):
        leads = [found["together"] - found[other] for found in results if other in found]
        print(f"lead over {other}, in {len(leads)} draws: mean {np.mean(leads):.2f} dB, least {min(leads):.2f} dB")


if __name__ == "__main__":
    main()
