"""The masks that the `mask` option can name in place of a file."""

from enum import StrEnum


class MaskKind(StrEnum):
    OBJECT = "object"  # all tissue
    BRAIN = "brain"
