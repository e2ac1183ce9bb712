"""ISMRMRD's XML header, read leniently: M4Raw's and many converters' are not valid against the schema."""

import re
from xml.etree import ElementTree

import h5py
import numpy as np

from coil2coil.errors import InputError
from coil2coil.raw.checks.problem import EPI, MULTI_SLICE, NON_CARTESIAN
from coil2coil.raw.readers.encoding import Encoding


class MrdHeader:
    """The header without its namespaces. One that cannot be parsed is taken to say nothing."""

    def __init__(self, dataset: h5py.Dataset | bytes | None) -> None:
        try:
            xml = np.ravel(dataset[()])[0] if isinstance(dataset, h5py.Dataset) else dataset or b""
            self.root = ElementTree.fromstring(re.sub(rb"(</?)\w+:", rb"\1", xml))  # prefixes may be undeclared
        except (ElementTree.ParseError, TypeError, IndexError):
            self.root = ElementTree.Element("unreadable")
        for element in self.root.iter():
            element.tag = element.tag.rpartition("}")[2]

    def text(self, path: str) -> str:
        """Return the text of the element at an ElementTree path, or "" if there is none."""
        return (self.root.findtext(path) or "").strip()

    def number(self, path: str) -> float:
        """Return the positive number at an ElementTree path, or 0 if there is none."""
        try:
            value = float(self.text(path))
        except ValueError:
            return 0.0
        return value if 0 < value < np.inf else 0.0

    def encoding(self, index: int = 0) -> Encoding:
        """The encoded space of a plain Cartesian scan. Any other kind is refused."""
        base = f"encoding[{index + 1}]"
        trajectory = self.text(f"{base}/trajectory").lower()
        if trajectory == "epi":
            raise InputError(str(EPI))
        if trajectory not in ("", "cartesian"):
            raise InputError(str(NON_CARTESIAN))
        bands = (f"{base}/parallelImaging/multiband/multiband_factor", ".//*[name='MultiBandFactor']/value")
        if max(map(self.number, bands)) > 1:
            raise InputError(str(MULTI_SLICE))

        def triple(path: str) -> tuple[float, ...]:
            return tuple(self.number(f"{base}/{path}/{axis}") for axis in "zyx")

        line = int(self.number(f"{base}/encodingLimits/kspace_encoding_step_1/center"))
        partition = int(self.number(f"{base}/encodingLimits/kspace_encoding_step_2/center"))
        return Encoding(
            matrix=tuple(map(int, triple("encodedSpace/matrixSize"))),
            fov=triple("encodedSpace/fieldOfView_mm"),
            image_matrix=tuple(map(int, triple("reconSpace/matrixSize"))),
            image_fov=triple("reconSpace/fieldOfView_mm"),
            centre=(partition or None, line or None),
        )
