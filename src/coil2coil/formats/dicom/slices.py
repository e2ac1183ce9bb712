"""One picture of a DICOM object, with the attributes that place it in a volume.

The order of the fields in the named tuples here enters the UIDs of derived images, and must not change.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coil2coil.formats.acquisition_matrix import StatedEncoding

if TYPE_CHECKING:
    from coil2coil.formats.dicom.instance import Instance

Numbers = tuple[float, ...]
"""The values of a numeric attribute. The tuple is empty if the attribute is missing or malformed."""

NO_TIME_OF_DAY = str(None)
"""What `Timing.time_of_day` holds for a header without one."""
MOSAIC_TAG = "tile"
"""Marks a mosaic's slices in their hash."""


class Rescale(NamedTuple):
    """The modality transformation, real value = slope · stored value + intercept (DICOM PS3.3, C.11.1)."""

    slope: float
    intercept: float


class Contrast(NamedTuple):
    """The attributes that all the slices of a volume share, apart from the geometry and the echo time."""

    frame_type: str  # its distinct terms, sorted and joined by backslashes
    echo_number: Numbers
    temporal_position: Numbers
    inversion_time: Numbers
    b_value: Numbers


class Labels(NamedTuple):
    """The attributes that may vary within a volume, but can tell apart slices at one position."""

    coil: str  # Siemens names the channel where it exports an image for each
    stack_id: str
    diffusion_direction: Numbers
    ge_b_value: Numbers
    sequence_name: str  # Siemens writes the b-value and the direction's number into it
    flip_angle: Numbers
    acquisition_number: Numbers


class Timing(NamedTuple):
    """The attributes that put the slices at one position in temporal order, the most significant first."""

    cardiac_delay: Numbers
    dimension_indices: Numbers
    instance_number: Numbers
    time_of_day: str
    trigger_time: Numbers


@dataclass(frozen=True, slots=True)
class Slice:
    """One picture: a classic image, one frame of a multi-frame image, or one tile of a mosaic.

    Attributes:
        instance: The object that holds it.
        frame: The index of its frame, from 0.
        tile: Its rows and columns within that frame.
        shape: (rows, columns).
        position: ImagePositionPatient, in LPS millimetres. It is empty if any part of the geometry is unknown.
        orientation: ImageOrientationPatient: the direction cosines along a row, and then down a column.
        spacing: PixelSpacing: the millimetres between rows, and then between columns.
        echo: The echo time, in milliseconds.
        is_stated_magnitude: Whether the header or the user says so. Otherwise the values are checked.
        encoding: What the header says of the acquisition matrix.
        is_mosaic_tile: Whether its frame holds a whole volume.
    """

    instance: "Instance"
    frame: int
    tile: tuple[slice, slice]
    shape: tuple[int, int]
    rescale: Rescale
    position: Numbers
    orientation: Numbers
    spacing: Numbers
    echo: Numbers
    contrast: Contrast
    labels: Labels
    time: Timing
    is_stated_magnitude: bool
    encoding: StatedEncoding | None
    is_mosaic_tile: bool = False

    @property
    def normal(self) -> np.ndarray:
        """(3,), the unit vector in LPS that is perpendicular to the slice."""
        return np.cross(self.orientation[:3], self.orientation[3:])

    def hashed_values(self) -> list[object]:
        """Return everything that decides where the slice goes among the others, and what its values mean."""
        geometry = [self.shape, self.position, self.orientation, self.spacing]
        contrast = [*self.contrast, MOSAIC_TAG] if self.is_mosaic_tile else self.contrast
        return [self.frame, geometry, self.rescale, self.echo, contrast, self.labels, self.time]
