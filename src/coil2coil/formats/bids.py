"""BIDS: entities, inherited sidecars, and the names and description of a derivative."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.formats.names import split_ending
from coil2coil.privacy import readings
from coil2coil.series.series import Provenance

DESCRIPTION = "dataset_description.json"
SIDECARS = (".json", ".bval", ".bvec")
MR_DATATYPES = {"anat", "dwi", "fmap", "func", "perf"}
COMMON_SUFFIXES = {"T1w", "T2w", "T2starw", "PDw", "FLAIR", "UNIT1", "MEGRE", "angio", "asl", "bold", "dwi", "epi"}
NOT_IN_THE_STANDARD = b"*_desc-*.bval\n*_desc-*.bvec\n*_desc-noise_*\n*_desc-*Noise_*\n"
MAX_SIDECAR_BYTES = 2**24
PATIENT_FIELDS = rb'"(?:Patient(?:Name|ID|BirthDate)|AccessionNumber|ReferringPhysicianName)"\s*:\s*"?((?<=")[^"]*|\w+)'


def is_data_set(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file() and any(folder.glob("sub-*/"))


def entities(name: str) -> dict[str, str]:
    """{"sub": "01", "suffix": "T1w"} for "sub-01_T1w.nii.gz"."""
    *pairs, suffix = name.partition(".")[0].split("_")
    return {key: value for key, _, value in (pair.partition("-") for pair in pairs)} | {"suffix": suffix}


def derived_name(name: str, label: str) -> str:
    """`name` with a desc entity before its suffix, or with the label added to the one it has."""
    front, _, suffix = name.rpartition("_")
    if "desc" in entities(name):
        return re.sub(r"(_desc-[^_]*)", rf"\1{label.capitalize()}", name, count=1)
    return f"{front}_desc-{label}_{suffix}" if front else name


def sidecars(image: Path, ending: str, root: Path | None) -> list[Path]:
    """The files with this ending that describe `image`, the most general first. Outside a data set, its namesake."""
    own = beside(image, ending)
    found = []
    if root:
        wanted = entities(image.name).items()
        for folder in reversed(image.relative_to(root).parents):
            fitting = [path for path in _listing(root / folder, ending) if entities(path.name).items() <= wanted]
            found += sorted(fitting, key=lambda path: len(path.name))
    return [path for path in found if path != own] + ([own] if own.is_file() else [])


def beside(image: Path, ending: str) -> Path:
    return image.with_name(split_ending(image.name)[0] + ending)


def asl_context_name(image: Path) -> Path:
    return beside(image, "context.tsv")


def asl_context(image: Path, root: Path | None) -> list[Path]:
    """The tables that say what each volume of an ASL image is, the most general first."""
    return (
        sidecars(asl_context_name(image).with_suffix(".nii"), ".tsv", root)
        if entities(image.name)["suffix"] == "asl"
        else []
    )


def identifiers(sidecar: Path) -> set[str]:
    """What a sidecar says of the patient. It is searched and not parsed, so that a broken one gives them too."""
    with sidecar.open("rb") as stream:
        found = re.findall(PATIENT_FIELDS, stream.read(MAX_SIDECAR_BYTES))
    unescaped = (
        re.sub(rb"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)).encode(errors="ignore"), x) for x in found
    )
    return {text for value in unescaped for text in readings(value)} - {"null"}


def marked(fields: dict[str, Any], made: Provenance) -> bytes:
    """A sidecar that says how its image was denoised."""
    return _encode(fields | {"Denoising": str(made)})


def derived_sidecar(
    fields: dict[str, Any], image: Path, root: Path, targets: dict[Path, Path], made: Provenance
) -> bytes:
    """`targets` gives the output of each image that has one. A field map is meant only for those."""
    fields, subject = {"SkullStripped": False} | fields, root / image.relative_to(root).parts[0]
    intended, kept = fields.pop("IntendedFor", []), []
    for name in map(str, intended if isinstance(intended, list) else [intended]):
        source = root / name.removeprefix("bids::") if name.startswith("bids::") else subject / name
        if source in targets:
            kept.append(name.removesuffix(source.name) + targets[source].name)
    return marked(fields | ({"IntendedFor": kept} if kept else {}), made)


def top_files(root: Path, made: Provenance, *, complete: bool) -> dict[str, bytes]:
    """The output's own files, by name. A complete copy stays the kind of data set that it was."""
    source = read_json(root / DESCRIPTION)
    earlier = source.get("GeneratedBy")
    ours = {"Name": "coil2coil", "Version": made.version, "Description": str(made)}
    derivative = {"Name": "Denoised with coil2coil", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    history = {"GeneratedBy": [ours, *(earlier if isinstance(earlier, list) else [])]}
    if complete:
        return {DESCRIPTION: _encode({"DatasetType": "raw"} | source | history)}
    return {DESCRIPTION: _encode(derivative | history), ".bidsignore": NOT_IN_THE_STANDARD}


def read_json(path: Path) -> dict[str, Any]:
    name = DESCRIPTION if path.name == DESCRIPTION else "a JSON sidecar of this image"  # names can identify a patient
    if path.stat().st_size > MAX_SIDECAR_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_SIDECAR_BYTES} bytes; shorten it")
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}); mend or remove it") from None
    if not isinstance(fields, dict):
        raise InputError(f"{name} does not hold a JSON object; mend or remove it")
    return fields


def _listing(folder: Path, ending: str) -> list[Path]:
    return _listing_as_of(folder, ending, folder.stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _listing_as_of(folder: Path, ending: str, modified: int) -> list[Path]:
    """Cached, since every image of a data set looks through its top folder."""
    return sorted(folder.glob(f"[!.]*{ending}"))


def _encode(fields: dict[str, Any]) -> bytes:
    return (json.dumps(fields, indent=2) + "\n").encode()
