"""What a model file says about itself."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from coil2coil.errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = "coil2coil"

Normalisation = Literal["scale", "standardise"]


@dataclass(frozen=True)
class ModelInfo:
    """Stored as JSON in the ONNX metadata; docs/model-file.md describes each field."""

    network: str
    config: dict[str, Any]
    complex: bool
    neighbours: int
    size_multiple: int
    receptive_field: int
    normalisation: Normalisation
    card: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes_fit = 1 <= self.size_multiple <= 256 and 1 <= self.receptive_field <= 2048 and 0 <= self.neighbours <= 32
        if not (sizes_fit and self.normalisation in get_args(Normalisation) and isinstance(self.card, dict)):
            raise ValueError("a field is out of range")

    @property
    def n_channels(self) -> int:
        return (2 * self.neighbours + 1) * (2 if self.complex else 1)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_metadata(cls, metadata: dict[str, str], name: str) -> "ModelInfo":
        try:
            fields = json.loads(metadata[METADATA_KEY])
            version = fields.pop("format_version")
            if version <= FORMAT_VERSION:
                return cls(**fields)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{name} has no valid coil2coil card; use a model that `coil2coil train` wrote") from error
        raise InputError(f"{name} has model format {version}, which this release cannot read; upgrade coil2coil")
