"""Rewriting the Python keywords in the library's messages as the flags of the command line."""

import logging
import re

FLAGS = {"start": "from"}  # where a flag is not named as its keyword is


def with_flags(message: str) -> str:
    """Rewrite the keywords that a message quotes: `overwrite=True` as --overwrite, `axes=("x", "y")` as --axes x,y."""

    def flag(match: re.Match[str]) -> str:
        keyword, python_value = match.groups("")
        name = FLAGS.get(keyword, keyword).replace("_", "-")
        value = re.sub(r'^True$|[()" ]', "", python_value)
        return f"--{name} {value}".strip()

    return re.sub(r"`([a-z_]+)(?:=([^`]+))?`", flag, message)


def log_with_flags(record: logging.LogRecord) -> bool:
    """Apply `with_flags` to a log record. This is a logging filter that lets every record pass."""
    record.msg, record.args = with_flags(record.getMessage()), ()
    return True
