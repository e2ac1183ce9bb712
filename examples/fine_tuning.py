"""Fine-tune the bundled model on raw data, with no clean image: python fine_tuning.py FOLDER [EPOCHS]"""

import sys
from pathlib import Path

from generated_scans import draw, gain_db, head, streaky_kspace

import coil2coil

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 15

# 1. Make four-coil scans of four heads. With raw files of your own, use coil2coil.Scan.open("meas.dat").
heads = [head(n_slices=4, size=96, seed=seed) for seed in range(4)]
*training_scans, new_scan = (
    coil2coil.Scan.from_kspace(streaky_kspace(anatomy, sigma=0.1, seed=seed), axes="coil,x,y,slice")
    for seed, anatomy in enumerate(heads)
)

# 2. Fine-tune on three of them. The training pairs come from each scan's own coils.
result = coil2coil.train(training_scans, folder / "own.onnx", epochs=epochs, cache_gb=0, overwrite=True)

# 3. Score both models on the scan that training has not seen. `evaluate` does not use the truth.
truth, noisy = heads[-1], coil2coil.reconstruct(new_scan)
images = {"Reconstruction": noisy}
for name, model in {"Bundled model": None, "Fine-tuned model": result.model}.items():
    score = coil2coil.evaluate(new_scan, model=model)
    images[name] = coil2coil.denoise(new_scan, model=model)
    print(
        f"{name}: {score.gain_db:.1f} ± {score.gain_db_error:.1f} dB by evaluate, "
        f"and {gain_db(noisy, images[name], truth):.1f} dB against the truth"
    )
images["Truth"] = truth
draw(folder / "fine-tuning.png", {title: image[:, :, 2] / 1.3 for title, image in images.items()})
