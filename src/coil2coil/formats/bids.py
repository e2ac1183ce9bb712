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
MR_DATATYPES = {"anat", "dwi", "fmap", "func", "perf"}
COMMON_SUFFIXES = {"T1w", "T2w", "T2starw", "PDw", "FLAIR", "UNIT1", "MEGRE", "angio", "asl", "bold", "dwi", "epi"}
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
    own = image.with_name(split_ending(image.name)[0] + ending)
    found = []
    if root:
        wanted = entities(image.name).items()
        for folder in reversed(image.relative_to(root).parents):
            fitting = [path for path in _listing(root / folder, ending) if entities(path.name).items() <= wanted]
            found += sorted(fitting, key=lambda path: len(path.name))
    return [path for path in found if path != own] + ([own] if own.is_file() else [])


def metadata(image: Path, root: Path | None) -> dict[str, Any]:
    """The image's JSON sidecars, merged by the inheritance principle."""
    return {key: value for path in sidecars(image, ".json", root) for key, value in read_json(path).items()}


def identifiers(sidecar: Path) -> set[str]:
    """What a sidecar says of the patient. It is searched and not parsed, so that a broken one gives them too."""
    with sidecar.open("rb") as stream:
        found = re.findall(PATIENT_FIELDS, stream.read(MAX_SIDECAR_BYTES))
    unescaped = (
        re.sub(rb"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)).encode(errors="ignore"), x) for x in found
    )
    return {text for value in unescaped for text in readings(value)} - {"null"}


def companions(image: Path, target: Path, root: Path) -> dict[Path, bytes]:
    """What goes beside the derived image `target`: one merged sidecar, and the gradient tables."""
    stem = split_ending(target.name)[0]
    files = {
        target.with_name(stem + ending): found[-1].read_bytes()
        for ending in (".bval", ".bvec")
        if (found := sidecars(image, ending, root))
    }
    if fields := metadata(image, root):
        if intended := fields.get("IntendedFor"):
            paths = intended if isinstance(intended, list) else [intended]
            fields["IntendedFor"] = [derived_name(str(path), "denoised") for path in paths]
        files[target.with_name(f"{stem}.json")] = _encode(fields)
    return files


def derived_description(root: Path, made: Provenance) -> bytes:
    """The derivative's dataset_description.json."""
    source = read_json(root / DESCRIPTION)
    earlier = source.get("GeneratedBy")
    ours = {"Name": "coil2coil", "Version": made.version, "Description": str(made)}
    description = {"Name": "Denoised with coil2coil", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    return _encode(description | {"GeneratedBy": [ours, *(earlier if isinstance(earlier, list) else [])]})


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
