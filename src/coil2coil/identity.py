"""Naming a thing by a hash of what decides it."""

import hashlib
import json


def digest(**fields: object) -> str:
    """SHA-256 of named plain values, in hexadecimal. Renaming a class or reordering its fields changes nothing."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
