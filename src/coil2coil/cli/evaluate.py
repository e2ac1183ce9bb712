"""`coil2coil evaluate`: the gain of one or more models on raw scans."""

import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from coil2coil.cli.denoise_raw import open_scan, tell
from coil2coil.cli.raw_options import Axes, Domain, Mask, Variable, make_layout
from coil2coil.errors import InputError


def evaluate(
    raw: Annotated[list[Path], Argument(metavar="RAW...", help="Multi-coil raw files, or folders of them.")],
    model: Annotated[
        list[str] | None, Option(metavar="FILE", help="A model file, or 'bundled', the default. Repeat to compare.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON: one object, or a list of several.")] = False,
    mask: Mask = "object",
    volume: Annotated[int, Option(min=0, help="Which echo or repetition to score, from 0.")] = 0,
    seed: Annotated[int, Option(min=0, help="Picks the noise directions.")] = 0,
    variable: Variable = None,
    axes: Axes = None,
    domain: Domain = None,
) -> None:
    """Measure how much error a model removes from your own scan, with no clean image and no repeat."""
    from coil2coil.evaluation.score import Trial
    from coil2coil.inference.model import load_model
    from coil2coil.inference.volume import denoise_stack
    from coil2coil.raw.cache import find_raw_files
    from coil2coil.raw.calibration import calibrate
    from coil2coil.raw.formats import naming

    layout, paths = make_layout(variable, axes, domain), find_raw_files(raw)
    models = {name: load_model(None if name == "bundled" else Path(name)) for name in model or ["bundled"]}
    results: list[dict[str, Any]] = []
    for path in paths:
        try:
            with naming(path):
                scan = open_scan(path, layout)
                trial = Trial(calibrate(scan, mask, volume=volume, tell=partial(tell, path)), seed=seed)
                for name, network in models.items():
                    tell(path, f"scoring {name}" + f" on volume {volume} of {scan.n_volumes}" * (scan.n_volumes > 1))
                    denoise = partial(denoise_stack, model=network, voxel_size=scan.spacing)
                    score = trial.score(denoise, complex=network.info.complex)
                    about = {
                        "file": str(path),
                        "model": name,
                        "sha256": network.sha256,
                        "complex": network.info.complex,
                    }
                    results.append(asdict(score) | about)
        except InputError as error:
            if len(paths) == 1:
                raise
            print(f"coil2coil: skipped {error}", file=sys.stderr)
    if as_json:
        print(json.dumps(results[0] if len(paths) == len(models) == 1 else results, indent=2))
    else:
        for result in results:
            gain = f"{'at least ' * result['at_least']}{result['gain_db']:.2f} ± {result['gain_db_error']:.2f} dB"
            print(f"{result['file']}  {result['model']}  gain {gain} in {result['n_voxels']:,} voxels")
    raise Exit(int(len(results) < len(paths) * len(models)))
