"""The networks, by the name that a model file stores."""

from inspect import signature
from typing import Any

from coil2coil.errors import InputError
from coil2coil.training.networks.base import Network
from coil2coil.training.networks.dncnn import DnCNN
from coil2coil.training.networks.ssdn import BlindSpotNet
from coil2coil.training.networks.unet import UNet

NETWORKS: dict[str, type[Network]] = {"dncnn": DnCNN, "ssdn": BlindSpotNet, "unet": UNet}


def build_network(name: str, config: dict[str, Any]) -> Network:
    if name not in NETWORKS:
        raise InputError(f"this release has no network called {name!r}; upgrade coil2coil")
    if unknown := config.keys() - signature(NETWORKS[name]).parameters.keys():
        raise InputError(f"this release's {name} has no setting {min(unknown)!r}; upgrade coil2coil")
    return NETWORKS[name](**config)


def network_name(network: Network) -> str:
    return next(name for name, kind in NETWORKS.items() if type(network) is kind)
