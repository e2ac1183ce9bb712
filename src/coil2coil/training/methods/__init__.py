"""The training methods, by the name that `train` takes.

docs/reference/baselines.md compares them with their publications.
"""

from coil2coil.errors import InputError
from coil2coil.training.methods.base import Method
from coil2coil.training.methods.c2c import C2C
from coil2coil.training.methods.c2c_ablations import C2CDependent, C2CUnnormalised
from coil2coil.training.methods.c2c_null import C2CNull
from coil2coil.training.methods.n2cl import N2CL
from coil2coil.training.methods.n2n import N2N
from coil2coil.training.methods.n2n_cs import N2NCS
from coil2coil.training.methods.n2same import N2Same
from coil2coil.training.methods.n2self import N2Self
from coil2coil.training.methods.n2v import N2V
from coil2coil.training.methods.repeats import Repeats
from coil2coil.training.methods.ssdn import SSDN, SSDNLocal

METHODS: dict[str, type[Method]] = {
    "c2c-null": C2CNull,
    "c2c": C2C,
    "repeats": Repeats,
    "n2cl": N2CL,
    "n2n": N2N,
    "n2v": N2V,
    "n2self": N2Self,
    "n2same": N2Same,
    "n2n-cs": N2NCS,
    "ssdn": SSDN,
    "ssdn-local": SSDNLocal,
    "c2c-dependent": C2CDependent,
    "c2c-unnormalised": C2CUnnormalised,
}


def build_method(name: str, *, complex: bool) -> Method:
    """Make the method of this name, for magnitudes or for complex images."""
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    if complex and not METHODS[name].can_be_complex:
        raise InputError(f"the method {name} works on magnitudes only; use c2c-null with `complex=True`")
    return METHODS[name](complex=complex)
