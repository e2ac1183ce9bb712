"""What a model file says about itself."""

import json
from typing import Annotated, Any, Literal

import msgspec

from coil2coil.errors import InputError

FORMAT_VERSION = 3
METADATA_KEY = "coil2coil"

Normalisation = Literal["scale", "standardise"]


class ModelInfo(msgspec.Struct, frozen=True):
    """Stored as JSON in the ONNX metadata; docs/reference/model-file.md describes each field."""

    network: str
    config: dict[str, Any]
    complex: bool
    neighbours: Annotated[int, msgspec.Meta(ge=0, le=32)]
    size_multiple: Annotated[int, msgspec.Meta(ge=1, le=256)]
    receptive_field: Annotated[int, msgspec.Meta(ge=1, le=2048)]
    normalisation: Normalisation
    card: dict[str, Any] = msgspec.field(default_factory=dict)
    slices_per_pass: Annotated[int, msgspec.Meta(ge=1)] = 1
    noise_apart: bool = False
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.slices_per_pass % 2 == 0 or self.slices_per_pass > 2 * self.neighbours + 1:
            raise ValueError("the output's slices must be the middle ones of the input's")

    @property
    def components(self) -> int:
        """The channels that one slice takes."""
        return 2 if self.complex else 1

    @property
    def n_channels(self) -> int:
        return (2 * self.neighbours + 1) * self.components

    def to_json(self) -> str:
        return json.dumps(msgspec.structs.asdict(self))

    @classmethod
    def from_metadata(cls, metadata: dict[str, str], name: str) -> "ModelInfo":
        try:
            fields = json.loads(metadata[METADATA_KEY])
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                return msgspec.convert(fields, cls, strict=False)  # other writers of JSON give 3.0 for 3
        except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{name} has no valid coil2coil card; use a model that `coil2coil train` wrote") from error
        raise InputError(f"{name} has model format {version}, which this release cannot read; upgrade coil2coil")
