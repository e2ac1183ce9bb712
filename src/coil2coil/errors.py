"""The errors that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line with the cause and the remedy.

    It quotes an option as Python spells it, in backticks: `overwrite=True`. The command line respells those.
    """


class Skip(InputError):
    """The file is sound, but not something to denoise."""


@contextmanager
def parsing(damaged: str) -> Iterator[None]:
    """Give what a parser raises on a broken file this message. Its own words may quote the header, and so a patient."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # several libraries parse these files, and each has errors of its own
        if isinstance(error, OSError) and error.errno not in (None, 0, 22):  # 22 is a seek to a nonsensical place
            raise
        raise InputError(damaged) from error
