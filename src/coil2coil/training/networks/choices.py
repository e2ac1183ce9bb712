"""The networks that a user can ask for by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from coil2coil.training.networks.unet import BUNDLED_SHAPE


@dataclass(frozen=True)
class NetworkChoice:
    """The arguments of `build_network`: the kind of network, and the settings in which it departs from its defaults."""

    kind: str
    config: Mapping[str, Any] = field(default_factory=dict)


_SMALL = {"layers": 8, "features": 32, "batch_norm": False, "smooth_skip": True}
_TINY = _SMALL | {"features": 16}
_FOLDED = _SMALL | {"layers": 7, "features": 48, "fold": 2}
NETWORK_CHOICES = {
    "unet": NetworkChoice("unet", {**BUNDLED_SHAPE, "gives_noise": True}),
    "unet-small": NetworkChoice("unet"),
    "dncnn5": NetworkChoice("dncnn", {"kernel": 5}),
    "dncnn3": NetworkChoice("dncnn", {"kernel": 3}),
    "dncnn5-small": NetworkChoice("dncnn", {"kernel": 5, **_SMALL}),
    "dncnn3-small": NetworkChoice("dncnn", {"kernel": 3, **_SMALL}),
    "dncnn5-tiny": NetworkChoice("dncnn", {"kernel": 5, **_TINY}),
    "dncnn3-tiny": NetworkChoice("dncnn", {"kernel": 3, **_TINY}),
    "dncnn5-folded": NetworkChoice("dncnn", {"kernel": 5, **_FOLDED}),
    "dncnn3-folded": NetworkChoice("dncnn", {"kernel": 3, **_FOLDED}),
    "ssdn": NetworkChoice("ssdn"),
    "ssdn-medium": NetworkChoice("ssdn", {"width": 16, "levels": 3}),
    "ssdn-small": NetworkChoice("ssdn", {"width": 12, "levels": 3}),
    "ssdn-tiny": NetworkChoice("ssdn", {"width": 8, "levels": 2}),
}
