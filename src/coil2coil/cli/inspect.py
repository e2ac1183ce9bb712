"""`coil2coil inspect`: a raw scan's facts, or a model's card."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coil2coil.cli.flag_names import with_flags
from coil2coil.cli.raw_options import with_layout_options
from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout

if TYPE_CHECKING:
    from coil2coil.raw.inspection.facts import ScanFacts
    from coil2coil.series.series import Series


@with_layout_options
def inspect(
    path: Annotated[
        Path | None, Argument(metavar="[RAW|MODEL]", help="A raw file or a model. By default, the bundled model.")
    ] = None,
    picture: Annotated[
        Path | None, Option("--picture", "-o", metavar="FILE.png", help="Draw the image, the coils and one pair.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a raw file's facts as JSON.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the picture if it exists.")] = False,
    *,
    layout: Layout,
) -> None:
    """Describe a raw file (coils, sampling, noise, whether it can train) or a model."""
    if path is None or path.suffix.lower() == ".onnx":
        from coil2coil.denoising.model import load_model

        if picture or as_json:
            raise InputError("--picture and --json describe a raw file; leave them out for a model")
        print(load_model(path).describe())
        return

    from coil2coil.files import atomic_write
    from coil2coil.raw.inspection.facts import inspect_scan
    from coil2coil.raw.readers import errors_naming_file, path_without_identifiers, read_scan

    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"{picture}: the picture is a PNG; end its name with .png")
    if picture and picture.exists() and not overwrite:
        raise InputError(f"{picture} exists; choose another name, or add --overwrite")
    with errors_naming_file(path):
        inspection = inspect_scan(read_scan(path, layout))
        facts = inspection.facts.copy()
        if inspection.images:
            facts["snr"] = _snr(inspection.images)
    rows = list(_rows(facts))
    if picture and inspection.example:
        from coil2coil.raw.inspection.picture import draw_slice

        with atomic_write(picture, overwrite=overwrite) as stream:
            stream.write(draw_slice(inspection.example))
    if inspection.example:
        rows.append(("picture", str(picture or "add --picture FILE.png to see the image, the coils and one pair")))
    print(json.dumps(facts, indent=2) if as_json else "\n".join(f"{name:<13}{text}" for name, text in rows))
    if picture and not inspection.example:
        raise InputError(
            f"{path_without_identifiers(path)}: no picture, since it cannot be reconstructed: {facts['why_not']}"
        )


def _snr(images: "Series") -> float | None:
    """Measure the SNR as `denoise` reports it, with the signal taken from the denoised image."""
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.study.measures import measure, median_measures

    measures = median_measures(map(measure, Denoiser(load_model())(images, noise_map=True)))
    return measures.snr if measures else None


def _rows(facts: "ScanFacts") -> Iterator[tuple[str, str]]:
    """Give the facts as the label and the text of each printed row."""
    yield "format", facts["format"]
    for note in facts["notes"]:
        yield "note", with_flags(note)
    dead_coils = f", {facts['dead_coils']} without data" if facts.get("dead_coils") else ""
    yield "coils", f"{facts['n_coils']}{dead_coils}"
    rows, cols = facts["matrix"]
    yield "matrix", f"{rows} × {cols} (phase × {'partition' if facts['turned'] else 'readout'})"
    volumes = f", in each of {facts['n_volumes']} volumes" if facts["n_volumes"] > 1 else ""
    yield "slices", f"{facts['n_slices']}{volumes}"
    if size := facts["voxel_size_mm"]:
        thickness, height, width = size
        yield "voxel", f"{height:.3g} × {width:.3g} × {thickness:.3g} mm"
    else:
        yield "voxel", "size unknown"
    yield "orientation", "known" if facts["oriented"] else "unknown"
    if "sampled" in facts:
        kind = "full"
        if facts["calibration_lines"]:
            kind = f"{facts['acceleration']}-fold accelerated with {facts['calibration_lines']} calibration lines"
        sampled_rows, sampled_cols = facts["sampled"]
        yield "sampling", f"{kind}, over {sampled_rows} × {sampled_cols}"
    if "noise_source" in facts:
        yield "noise from", facts["noise_source"]
        yield "correlation", f"{facts['correlation_mean']:.2f} between channels, at most {facts['correlation_max']:.2f}"
    if "noise_level" in facts:
        yield "noise level", f"{facts['noise_level']:.3g} (standard deviation of one real component of the image)"
    if facts.get("snr"):
        yield "SNR", f"{facts['snr']:.1f}"
    if "null_energy" in facts:
        yield (
            "null space",
            f"{facts['null_energy']:.2f} times the noise; {facts['usable_share']:.0%} of the tissue usable",
        )
    why_not = facts["why_not"]
    yield "can train", f"no: {with_flags(why_not)}" if why_not else "yes"
