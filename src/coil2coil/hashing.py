"""Content hashes, which name a result by the values that decide it."""

import hashlib
import json


def digest(**fields: object) -> str:
    """Return the SHA-256 of named JSON values, in hexadecimal. The order of the keywords does not matter."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
