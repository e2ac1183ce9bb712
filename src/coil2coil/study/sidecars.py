"""The small files that go beside an image's output: its JSON sidecar, its gradient table and the like."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coil2coil.files import file_identity
from coil2coil.formats import bids
from coil2coil.series.series import Product, Provenance
from coil2coil.study.jobs.image_source import ImageSource

JSON, ASL_CONTEXT = ".json", "context.tsv"
GRADIENT_TABLES = (".bval", ".bvec")


@dataclass(frozen=True)
class Carried:
    """What an image brings along."""

    files: Mapping[str, Path]  # its sidecars, by their ending in lower case
    contents: Mapping[str, bytes]  # of those files
    own_fields: Mapping[str, Any]  # of the JSON file that has its name, without what it inherits
    from_header: Mapping[Product, Mapping[str, bytes]]  # `VolumeFile.sidecars` for each product


def as_they_are(image: ImageSource, carried: Carried) -> dict[Path, bytes]:
    """Each sidecar under the output's name. One that the user made counts before one made from the header."""
    sidecars = {
        bids.beside(output, ending): content
        for product, output in image.outputs.items()
        for ending, content in carried.from_header[product].items()
        if ending.lower() not in carried.files
    }
    for ending, file in carried.files.items():
        path = bids.beside(image.entry.target, file.name[-len(ending) :])
        if file_identity(path) != file_identity(file):  # scan.nii and its output scan.nii.gz share theirs
            sidecars[path] = carried.contents[ending]
    return sidecars


def of_complete_copy(image: ImageSource, carried: Carried, provenance: Provenance) -> dict[Path, bytes]:
    """In a whole data set, inherited sidecars are copied in their own places."""
    tables = {path: text for path, text in as_they_are(image, carried).items() if path.suffix.lower() != JSON}
    return tables | {bids.beside(image.entry.target, JSON): bids.marked(dict(carried.own_fields), provenance)}


def of_derivative(
    image: ImageSource, carried: Carried, root: Path, output_of: Callable[[Path], Path | None], provenance: Provenance
) -> dict[Path, bytes]:
    """One merged JSON file for each output, and the tables.

    The standard gives tables no desc entity, but tools that know no inheritance look for the image's own name, so a
    gradient table is written under both.
    """
    merged = bids.derived_sidecar(dict(image.fields), image.entry.source, root, output_of, provenance)
    sidecars = {bids.beside(output, JSON): merged for output in image.outputs.values()}
    for ending in carried.contents.keys() - {JSON}:
        path = bids.beside(image.entry.target, ending)
        sidecars[path.with_name(re.sub("_desc-[^_]*", "", path.name))] = carried.contents[ending]
        if ending in GRADIENT_TABLES:
            sidecars[path] = carried.contents[ending]
    return dict(sorted(sidecars.items()))
