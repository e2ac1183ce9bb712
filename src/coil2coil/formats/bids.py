"""BIDS: entities, inherited sidecars, and the names and description of a derivative."""

import json
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from coil2coil.formats.file_types import NIFTI_ENDINGS, split_ending
from coil2coil.formats.json_sidecar import read_sidecar
from coil2coil.series.series import Provenance

DESCRIPTION = "dataset_description.json"
SIDECARS = (".json", ".bval", ".bvec")
MR_DATATYPES = {"anat", "dwi", "fmap", "func", "perf"}
COMMON_SUFFIXES = {"T1w", "T2w", "T2starw", "PDw", "FLAIR", "UNIT1", "MEGRE", "angio", "asl", "bold", "dwi", "epi"}
TIME_SERIES_SUFFIXES = {"asl", "bold", "cbv", "dwi"}
NOT_IN_THE_STANDARD = b"*_desc-*.bval\n*_desc-*.bvec\n*_desc-noise_*\n*_desc-*Noise_*\n"
"""The content of a derivative's .bidsignore: the outputs for which BIDS has no name."""


def is_data_set(folder: Path) -> bool:
    """Whether a folder is the top of a BIDS data set, with a description and at least one subject."""
    return (folder / DESCRIPTION).is_file() and any(folder.glob("sub-*/"))


def entities(name: str) -> dict[str, str]:
    """Parse a file name into its entities and suffix: {"sub": "01", "suffix": "T1w"} for "sub-01_T1w.nii.gz"."""
    *pairs, suffix = name.partition(".")[0].split("_")
    return {key: value for key, _, value in (pair.partition("-") for pair in pairs)} | {"suffix": suffix}


def derived_name(name: str, label: str) -> str:
    """Insert the entity desc-LABEL before a name's suffix, or append the label to the desc entity that it has."""
    front, _, suffix = name.rpartition("_")
    if "desc" in entities(name):
        return re.sub(r"(_desc-[^_]*)", rf"\1{label.capitalize()}", name, count=1)
    return f"{front}_desc-{label}_{suffix}" if front else name


class CompanionFiles:
    """Finds an image's sidecars and other companion files. It lists each folder once, and ignores an ending's case."""

    def __init__(self, root: Path | None) -> None:
        """Take `root` for the top of the data set, within which images inherit sidecars, if there is one."""
        self.root = root
        self._names = cache(os.listdir)
        self._with_ending = cache(self._list_by_stem)

    def own(self, image: Path, ending: str) -> Path | None:
        """Return the file that has the image's own name and this ending, if there is one."""
        return self._with_ending(image.parent, ending).get(split_ending(image.name)[0])

    def sidecars(self, image: Path, ending: str) -> list[Path]:
        """List the files with this ending that describe an image, the most general first.

        By BIDS's inheritance principle, a file in the image's folder or above it applies if it has the image's suffix
        and no entity that the image lacks.
        """
        own = self.own(image, ending)
        inherited: list[Path] = []
        if self.root:
            wanted = entities(image.name).items()
            for folder in reversed(image.relative_to(self.root).parents):
                candidates = self._with_ending(self.root / folder, ending).values()
                fitting = [path for path in candidates if path != own and entities(path.name).items() <= wanted]
                inherited += sorted(fitting, key=lambda path: len(path.name))
        return [*inherited, own] if own else inherited

    def asl_context(self, image: Path) -> list[Path]:
        """List the aslcontext.tsv tables, which say what each volume of an ASL image is, the most general first."""
        is_asl = entities(image.name)["suffix"] == "asl"
        return self.sidecars(asl_context_name(image).with_suffix(".nii"), ".tsv") if is_asl else []

    def noise_scan(self, image: Path) -> Path | None:
        """Find the magnitude `noRF` scan of the image's run, if there is one.

        It has the image's entities. Its `mod` entity names the suffix of the image that it belongs to. Without that
        entity it belongs to the run's time series.
        """
        wanted = {"part": "mag"} | entities(image.name)
        suffix = wanted.pop("suffix")
        if "sub" not in wanted:
            return None
        for ending in NIFTI_ENDINGS:
            for stem, path in self._with_ending(image.parent, f"_norf{ending}").items():
                found = {"part": "mag"} | entities(f"{stem}_noRF")
                del found["suffix"]
                is_for_suffix = found.pop("mod") == suffix if "mod" in found else suffix in TIME_SERIES_SUFFIXES
                if is_for_suffix and found == wanted:
                    return path
        return None

    def _list_by_stem(self, folder: Path, ending: str) -> dict[str, Path]:
        """List the folder's files that have this ending, by the rest of their names."""
        names = (name for name in self._names(folder) if name.lower().endswith(ending) and not name.startswith("._"))
        return {name[: -len(ending)]: folder / name for name in sorted(names)}


def beside(image: Path, ending: str) -> Path:
    """Return the path that has the image's folder and name, and another ending."""
    return image.with_name(split_ending(image.name)[0] + ending)


def asl_context_name(image: Path) -> Path:
    """Return the path of an ASL image's own table: sub-01_aslcontext.tsv for sub-01_asl.nii."""
    return beside(image, "context.tsv")


def marked_sidecar(fields: dict[str, Any], provenance: Provenance) -> bytes:
    """Encode a sidecar's fields as JSON, with a field "Denoising" that says how its image was denoised."""
    return _encode_json(fields | {"Denoising": str(provenance)})


def derived_sidecar(
    fields: dict[str, Any], image: Path, root: Path, output_of: Callable[[Path], Path | None], provenance: Provenance
) -> bytes:
    """Encode the JSON sidecar of an image in a derivative.

    BIDS requires the field SkullStripped of a derived image. A field map's IntendedFor is pointed at the outputs, and
    loses the images that have none.

    Args:
        fields: Those of the source's sidecars.
        image: The source image.
        root: The top of the source's data set.
        output_of: Returns the output of a source image, or None if it has none.
    """
    fields = {"SkullStripped": False} | fields
    subject = root / image.relative_to(root).parts[0]
    intended = fields.pop("IntendedFor", [])
    kept = []
    for name in map(str, intended if isinstance(intended, list) else [intended]):
        source = root / name.removeprefix("bids::") if name.startswith("bids::") else subject / name
        if output := output_of(source):
            kept.append(name.removesuffix(source.name) + output.name)
    if kept:
        fields["IntendedFor"] = kept
    return marked_sidecar(fields, provenance)


def top_files(root: Path, provenance: Provenance, *, complete: bool) -> dict[str, bytes]:
    """Return the files at the top of the output, by name: its description and, for a derivative, its .bidsignore.

    Args:
        root: The top of the source's data set.
        complete: Whether the output is a complete copy, which stays the type of data set that the source is.
    """
    source = read_sidecar(root / DESCRIPTION).fields(called=DESCRIPTION)
    earlier = source.get("GeneratedBy")
    ours = {"Name": "coil2coil", "Version": provenance.version, "Description": str(provenance)}
    derivative = {"Name": "Denoised with coil2coil", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    history = {"GeneratedBy": [ours, *(earlier if isinstance(earlier, list) else [])]}
    if complete:
        return {DESCRIPTION: _encode_json({"DatasetType": "raw"} | source | history)}
    return {DESCRIPTION: _encode_json(derivative | history), ".bidsignore": NOT_IN_THE_STANDARD}


def _encode_json(fields: dict[str, Any]) -> bytes:
    return (json.dumps(fields, indent=2) + "\n").encode()
