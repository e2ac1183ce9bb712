"""Planning the small files that go beside an image's output, such as its JSON sidecar and its gradient table.

Each function returns their contents by path, for one kind of output.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coil2coil.files import file_identity
from coil2coil.formats import bids
from coil2coil.series.series import Product, Provenance
from coil2coil.study.jobs.image_source import ImageSource

JSON = ".json"
ASL_CONTEXT = "context.tsv"
GRADIENT_TABLES = (".bval", ".bvec")


@dataclass(frozen=True)
class InputSidecars:
    """The sidecars of an input image, and those that can be made from its header."""

    files: Mapping[str, Path]  # its sidecars, by their ending in lower case
    contents: Mapping[str, bytes]  # of those files
    own_fields: Mapping[str, Any]  # of the JSON file that has its name, without what it inherits
    from_header: Mapping[Product, Mapping[str, bytes]]  # `VolumeFile.sidecars` for each product


def for_plain_output(image: ImageSource, inputs: InputSidecars) -> dict[Path, bytes]:
    """Copy each sidecar unchanged under the output's name. One made from the header is used only if there is none."""
    sidecars = {
        bids.beside(output, ending): content
        for product, output in image.outputs.items()
        for ending, content in inputs.from_header[product].items()
        if ending.lower() not in inputs.files
    }
    for ending, file in inputs.files.items():
        path = bids.beside(image.entry.target, file.name[-len(ending) :])
        if file_identity(path) != file_identity(file):  # scan.nii and its output scan.nii.gz share theirs
            sidecars[path] = inputs.contents[ending]
    return sidecars


def for_complete_copy(image: ImageSource, inputs: InputSidecars, provenance: Provenance) -> dict[Path, bytes]:
    """Copy the image's own sidecars, and mark its JSON as denoised. Inherited ones are copied in their own places."""
    tables = {path: text for path, text in for_plain_output(image, inputs).items() if path.suffix.lower() != JSON}
    return tables | {bids.beside(image.entry.target, JSON): bids.marked_sidecar(dict(inputs.own_fields), provenance)}


def for_derivative(
    image: ImageSource,
    inputs: InputSidecars,
    root: Path,
    output_of: Callable[[Path], Path | None],
    provenance: Provenance,
) -> dict[Path, bytes]:
    """Give each output of a BIDS derivative one JSON file with all that it inherits, and copy the tables.

    The standard gives tables no `desc` entity, but tools that ignore inheritance look for the image's own name. A
    gradient table is therefore written under both names.

    Args:
        root: The top folder of the input data set.
        output_of: Gives another input's output, if it has one, for fields such as `IntendedFor`.
    """
    merged = bids.derived_sidecar(dict(image.fields), image.entry.source, root, output_of, provenance)
    sidecars = {bids.beside(output, JSON): merged for output in image.outputs.values()}
    for ending in inputs.contents.keys() - {JSON}:
        path = bids.beside(image.entry.target, ending)
        sidecars[path.with_name(re.sub("_desc-[^_]*", "", path.name))] = inputs.contents[ending]
        if ending in GRADIENT_TABLES:
            sidecars[path] = inputs.contents[ending]
    return dict(sorted(sidecars.items()))
