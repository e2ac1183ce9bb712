"""The objectives, by the name that `--method` takes."""

from coil2coil.errors import InputError
from coil2coil.training.methods.base import Method
from coil2coil.training.methods.c2c import C2C
from coil2coil.training.methods.c2c_null import C2CNull

METHODS: dict[str, type[Method]] = {"c2c-null": C2CNull, "c2c": C2C}


def build_method(name: str, *, complex: bool) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    if complex and not METHODS[name].can_be_complex:
        raise InputError(f"the method {name} works on magnitudes only; use c2c-null with --complex")
    return METHODS[name](complex=complex)
