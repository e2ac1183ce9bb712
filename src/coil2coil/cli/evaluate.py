"""`coil2coil evaluate`: the gain of one or more models on raw scans."""

import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from coil2coil.cli.raw_options import Axes, Domain, LineOrder, Mask, Variable, make_layout
from coil2coil.cli.wording import with_flags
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
    line_order: LineOrder = None,
) -> None:
    """Measure how much error a model removes from your own scan, with no clean image and no repeat."""
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.evaluation.trials import ScanTrial
    from coil2coil.raw.readers import naming, read_scan, shown
    from coil2coil.raw.reconstruction import Reconstruction
    from coil2coil.training.cache import find_raw_files

    layout, paths = make_layout(variable, axes, domain, line_order), find_raw_files(raw)
    models = {name: load_model(name) for name in model or ["bundled"]}
    results: list[dict[str, Any]] = []
    for path in paths:
        try:
            with naming(path):
                scan, tell = read_scan(path, layout), partial(print, f"{shown(path, name_only=True)}:", file=sys.stderr)
                source = Reconstruction(scan)
                for note in (*scan.notes, *source.findings.notes):
                    tell(with_flags(note))
                trial = ScanTrial(source, mask, volume=volume, seed=seed)
                for name, network in models.items():
                    tell(f"scoring {name}" + f" on volume {volume} of {scan.n_volumes}" * (scan.n_volumes > 1))
                    score = trial.score(Denoiser(network))
                    about = {
                        "file": str(path),
                        "model": name,
                        "sha256": network.sha256,
                        "complex": network.info.complex,
                        "notes": source.findings.notes,
                    }
                    results.append(asdict(score) | about)
        except InputError as error:
            if len(paths) == 1:
                raise
            print(f"coil2coil: skipped {with_flags(str(error))}", file=sys.stderr)
    if as_json:
        print(json.dumps(results[0] if len(paths) == len(models) == 1 else results, indent=2))
    else:
        for result in results:
            gain = f"{'at least ' * result['at_least']}{result['gain_db']:.2f} ± {result['gain_db_error']:.2f} dB"
            print(f"{shown(Path(result['file']))}  {result['model']}  gain {gain} in {result['n_voxels']:,} voxels")
    raise Exit(int(len(results) < len(paths) * len(models)))
