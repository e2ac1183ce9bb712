"""`coil2coil evaluate`: the gain of one or more models on raw scans or on repeats."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from coil2coil.cli.raw_options import Mask, with_layout_options
from coil2coil.cli.wording import with_flags
from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout


@with_layout_options
def evaluate(
    scans: Annotated[
        list[Path],
        Argument(metavar="SCANS...", help="Raw files, per-coil images or repeated scans, or folders of them."),
    ],
    repeats: Annotated[
        bool, Option("--repeats", help="Score on scans that were acquired twice or more. Needs no raw data.")
    ] = False,
    model: Annotated[
        list[str] | None, Option(metavar="FILE", help="A model file, or 'bundled', the default. Repeat to compare.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON: one object, or a list of several.")] = False,
    mask: Mask = "object",
    volume: Annotated[int, Option(min=0, help="Which echo or repetition to score, from 0.")] = 0,
    seed: Annotated[int, Option(min=0, help="Picks the noise directions.")] = 0,
    *,
    layout: Layout,
) -> None:
    """Measure how much error a model removes from your own scans, with no clean image."""
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.evaluation.cases import find_cases
    from coil2coil.evaluation.repeats.trial import RepeatTrial
    from coil2coil.raw.source import named

    cases, skipped = find_cases(scans, layout, repeats=repeats, mask=mask, volume=volume, seed=seed)
    models = {name: load_model(name) for name in model or ["bundled"]}
    for name, reason in skipped:
        _tell(f"coil2coil: skipped {name}:", reason)
    results: list[dict[str, Any]] = []
    lines, n_failed = [], 0
    for case in cases:
        try:
            with named(case.name):
                prepared = case.prepare()
                for note in (*prepared.notes, *prepared.doubts):
                    _tell(f"{case.name}:", note)
                for trial in prepared.trials:
                    for name, network in models.items():
                        _tell(f"{case.name}:", f"scoring {name}")
                        score = trial.score(Denoiser(network))
                        result = asdict(score) | {
                            "averages": score.averages,
                            "file": str(case.path),
                            "model": name,
                            "sha256": network.sha256,
                            "complex": network.info.complex,
                            "notes": prepared.doubts,
                        }
                        if isinstance(trial, RepeatTrial):
                            result["repeats"] = trial.names
                            result["motion_voxels"] = trial.matched.motion_voxels
                            result["changed_share"] = trial.matched.changed_share
                        results.append(result)
                        lines.append(f"{case.name}  {name}  {_describe(result)}")
        except InputError as error:
            if len(cases) == 1:
                raise
            _tell("coil2coil: skipped", str(error))
            n_failed += 1
    if as_json:
        print(json.dumps(results[0] if len(cases) == len(results) == 1 else results, indent=2))
    elif lines:
        print("\n".join(lines))
    raise Exit(1 if n_failed else 0)


def _tell(subject: str, message: str) -> None:
    print(subject, with_flags(message), file=sys.stderr)


def _describe(result: dict[str, Any]) -> str:
    bound = "at least " if result["at_least"] else ""
    text = (
        f"gain {bound}{result['gain_db']:.2f} ± {result['gain_db_error']:.2f} dB in {result['n_voxels']:,} voxels, "
        f"worth {bound}{result['averages']:.1f} averages"
    )
    if result.get("noise_map_ratio") is not None:
        text += f"; its noise map reads {result['noise_map_ratio']:.2f} times the repeats' own noise"
    return text
