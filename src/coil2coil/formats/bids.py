"""BIDS: entities, inherited sidecars, and the names and description of a derivative."""

import json
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from coil2coil.formats.json_sidecar import read_sidecar
from coil2coil.formats.names import NIFTI_ENDINGS, split_ending
from coil2coil.series.series import Provenance

DESCRIPTION = "dataset_description.json"
SIDECARS = (".json", ".bval", ".bvec")
MR_DATATYPES = {"anat", "dwi", "fmap", "func", "perf"}
COMMON_SUFFIXES = {"T1w", "T2w", "T2starw", "PDw", "FLAIR", "UNIT1", "MEGRE", "angio", "asl", "bold", "dwi", "epi"}
TIME_SERIES_SUFFIXES = {"asl", "bold", "cbv", "dwi"}
NOT_IN_THE_STANDARD = b"*_desc-*.bval\n*_desc-*.bvec\n*_desc-noise_*\n*_desc-*Noise_*\n"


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


class Neighbours:
    """Finds the files that go with an image. Each folder is listed once, and endings count in any case."""

    def __init__(self, root: Path | None) -> None:
        """`root` is the top of the data set, within which images inherit sidecars."""
        self.root = root
        self._names = cache(os.listdir)
        self._with_ending = cache(self._find)

    def own(self, image: Path, ending: str) -> Path | None:
        """The file that has the image's name and this ending."""
        return self._with_ending(image.parent, ending).get(split_ending(image.name)[0])

    def sidecars(self, image: Path, ending: str) -> list[Path]:
        """The files with this ending that describe `image`, the most general first."""
        own, inherited = self.own(image, ending), []
        if self.root:
            wanted = entities(image.name).items()
            for folder in reversed(image.relative_to(self.root).parents):
                candidates = self._with_ending(self.root / folder, ending).values()
                fitting = [path for path in candidates if path != own and entities(path.name).items() <= wanted]
                inherited += sorted(fitting, key=lambda path: len(path.name))
        return [*inherited, own] if own else inherited

    def asl_context(self, image: Path) -> list[Path]:
        """The tables that say what each volume of an ASL image is, the most general first."""
        is_asl = entities(image.name)["suffix"] == "asl"
        return self.sidecars(asl_context_name(image).with_suffix(".nii"), ".tsv") if is_asl else []

    def noise_scan(self, image: Path) -> Path | None:
        """The magnitude `noRF` scan of the image's run.

        It has the image's entities. Its `mod` entity names the image's suffix, where a run has several images.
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

    def _find(self, folder: Path, ending: str) -> dict[str, Path]:
        """The folder's files that have this ending, by the rest of their names."""
        names = (name for name in self._names(folder) if name.lower().endswith(ending) and not name.startswith("._"))
        return {name[: -len(ending)]: folder / name for name in sorted(names)}


def beside(image: Path, ending: str) -> Path:
    return image.with_name(split_ending(image.name)[0] + ending)


def asl_context_name(image: Path) -> Path:
    return beside(image, "context.tsv")


def marked(fields: dict[str, Any], provenance: Provenance) -> bytes:
    """A sidecar that says how its image was denoised."""
    return _encode(fields | {"Denoising": str(provenance)})


def derived_sidecar(
    fields: dict[str, Any], image: Path, root: Path, output_of: Callable[[Path], Path | None], provenance: Provenance
) -> bytes:
    """`output_of` gives the output of each image that has one. A field map is meant only for those."""
    fields, subject = {"SkullStripped": False} | fields, root / image.relative_to(root).parts[0]
    intended, kept = fields.pop("IntendedFor", []), []
    for name in map(str, intended if isinstance(intended, list) else [intended]):
        source = root / name.removeprefix("bids::") if name.startswith("bids::") else subject / name
        if output := output_of(source):
            kept.append(name.removesuffix(source.name) + output.name)
    return marked(fields | ({"IntendedFor": kept} if kept else {}), provenance)


def top_files(root: Path, provenance: Provenance, *, complete: bool) -> dict[str, bytes]:
    """The output's own files, by name. A complete copy stays the kind of data set that it was."""
    source = read_sidecar(root / DESCRIPTION).fields(called=DESCRIPTION)
    earlier = source.get("GeneratedBy")
    ours = {"Name": "coil2coil", "Version": provenance.version, "Description": str(provenance)}
    derivative = {"Name": "Denoised with coil2coil", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    history = {"GeneratedBy": [ours, *(earlier if isinstance(earlier, list) else [])]}
    if complete:
        return {DESCRIPTION: _encode({"DatasetType": "raw"} | source | history)}
    return {DESCRIPTION: _encode(derivative | history), ".bidsignore": NOT_IN_THE_STANDARD}


def _encode(fields: dict[str, Any]) -> bytes:
    return (json.dumps(fields, indent=2) + "\n").encode()
