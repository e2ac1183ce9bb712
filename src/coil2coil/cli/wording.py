"""The library's messages, as someone at a command line should read them."""

import logging
import re

FLAGS = {"start": "from"}  # where a flag is not named as its keyword is


def with_flags(message: str) -> str:
    """`overwrite=True` becomes --overwrite, and `axes=("x", "y")` becomes --axes x,y."""

    def flag(match: re.Match[str]) -> str:
        value = re.sub(r'^True$|[()" ]', "", match[2] or "")
        return f"--{FLAGS.get(match[1], match[1]).replace('_', '-')} {value}".strip()

    return re.sub(r"`([a-z_]+)(?:=([^`]+))?`", flag, message)


def respell(record: logging.LogRecord) -> bool:
    """The same for a log, as a filter."""
    record.msg, record.args = with_flags(record.getMessage()), ()
    return True
