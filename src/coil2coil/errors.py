"""The errors that users are meant to see."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An input or an option cannot be used. The message is one line that gives the cause and the remedy.

    The message quotes an option as Python spells it, in backticks, as in `overwrite=True`. The command line shows its
    own flag in that place.
    """


class Skip(InputError):
    """The input is sound, but is not something to denoise, such as a phase image. This is not a failure."""


@contextmanager
def parsing(damaged: str) -> Iterator[None]:
    """Turn any error that a parser raises within the block into an `InputError` with the message `damaged`.

    The parser's own message is not shown, because it may quote the header, and so a patient's name.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # several libraries parse these files, and each has errors of its own
        # A fault of the disk is reported as such. EINVAL is none: it comes from a seek to a nonsensical offset.
        if isinstance(error, OSError) and error.errno not in (None, 0, errno.EINVAL):
            raise
        raise InputError(damaged) from error
