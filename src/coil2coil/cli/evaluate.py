"""`coil2coil evaluate`: the gain of one or more models on raw scans or on repeats."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from coil2coil.cli.flag_names import with_flags
from coil2coil.cli.raw_options import Mask, with_layout_options
from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.tissue_mask_kind import MaskKind

if TYPE_CHECKING:
    from coil2coil.denoising.model import Model
    from coil2coil.evaluation.null_space_score import Score
    from coil2coil.evaluation.scans_to_score import Case


@dataclass(frozen=True)
class _Scored:
    """One model's score on one case, as a line of text and as JSON fields."""

    line: str
    fields: dict[str, Any]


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
    mask: Mask = MaskKind.OBJECT.value,
    volume: Annotated[int, Option(min=0, help="Which echo or repetition to score, from 0.")] = 0,
    seed: Annotated[int, Option(min=0, help="Seed for the noise that is drawn from the coils.")] = 0,
    *,
    layout: Layout,
) -> None:
    """Measure how much error a model removes from your own scans, with no clean image."""
    from coil2coil.denoising.model import load_model
    from coil2coil.evaluation.scans_to_score import find_cases
    from coil2coil.raw.scan_source import errors_naming

    cases, skipped = find_cases(scans, layout, repeats=repeats, mask=mask, volume=volume, seed=seed)
    models = {name: load_model(name) for name in model or ["bundled"]}
    for name, reason in skipped:
        _print_note(f"coil2coil: skipped {name}:", reason)
    results: list[_Scored] = []
    n_failed = 0
    for case in cases:
        try:
            with errors_naming(case.name):
                for result in _score_case(case, models):
                    results.append(result)
        except InputError as error:
            if len(cases) == 1:
                raise
            _print_note("coil2coil: skipped", str(error))
            n_failed += 1
    if as_json:
        objects = [result.fields for result in results]
        print(json.dumps(objects[0] if len(cases) == len(objects) == 1 else objects, indent=2))
    else:
        for result in results:
            print(result.line)
    raise Exit(1 if n_failed else 0)


def _score_case(case: "Case", models: Mapping[str, "Model"]) -> Iterator[_Scored]:
    """Score every model with each of the case's scorers, and print the notes and the progress."""
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.evaluation.repeats.scorer import RepeatScorer

    prepared = case.prepare()
    for note in (*prepared.notes, *prepared.doubts):
        _print_note(f"{case.name}:", note)
    for scorer in prepared.scorers:
        for name, model in models.items():
            _print_note(f"{case.name}:", f"scoring {name}")
            score = scorer.score(Denoiser(model))
            fields = asdict(score) | {
                "averages": score.averages,
                "file": str(case.path),
                "model": name,
                "sha256": model.sha256,
                "complex": model.info.complex,
                "notes": prepared.doubts,
            }
            if isinstance(scorer, RepeatScorer):
                fields["repeats"] = scorer.names
                fields["motion_voxels"] = scorer.matched.motion_voxels
                fields["changed_share"] = scorer.matched.changed_share
            yield _Scored(f"{case.name}  {name}  {_describe(score)}", fields)


def _print_note(subject: str, message: str) -> None:
    print(subject, with_flags(message), file=sys.stderr)


def _describe(score: "Score") -> str:
    from coil2coil.evaluation.repeats.score import RepeatScore

    bound = "at least " if score.at_least else ""
    text = (
        f"gain {bound}{score.gain_db:.2f} ± {score.gain_db_error:.2f} dB in {score.n_voxels:,} voxels, "
        f"worth {bound}{score.averages:.1f} averages"
    )
    if isinstance(score, RepeatScore) and score.noise_map_ratio is not None:
        text += f"; its noise map reads {score.noise_map_ratio:.2f} times the repeats' own noise"
    return text
