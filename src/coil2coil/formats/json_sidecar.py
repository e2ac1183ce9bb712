"""Reading a JSON sidecar once, for both its fields and the patient's identifiers in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError

MAX_SIDECAR_BYTES = 2**24
PATIENT_FIELD = (
    r"(?:Other)?Patient'?s?_?(?:Names?|IDs?|Birth_?Date|(?:Mother)?BirthName)"
    r"|Accession_?Number|Referring_?Physician'?s?_?Name"
)
_FIELD_IN_BROKEN_TEXT = re.compile(rf"""["'](?:{PATIENT_FIELD})["']\s*:[\s\[]*(?:"([^"]*)|'([^']*)|(\w+))""", re.I)


@dataclass(frozen=True)
class Sidecar:
    """A JSON sidecar, which may be damaged.

    Attributes:
        identifiers: The patient's names, IDs and dates. Even a damaged file gives them, so that the message about it
            can leave them out.
        parsed: Its fields, or none if it is damaged.
        fault: What is wrong with it, as the rest of a sentence that begins with its name.
    """

    identifiers: frozenset[str]
    parsed: dict[str, Any]
    fault: str | None = None

    def fields(self, called: str = "a JSON sidecar of this image") -> dict[str, Any]:
        """Return the fields. An error names the file as `called`, since its real name may be a patient's."""
        if self.fault:
            raise InputError(f"{called} {self.fault}")
        return self.parsed


def read_sidecar(path: Path) -> Sidecar:
    """Read a sidecar. Damage raises no error until its `fields` are asked for."""
    with path.open("rb") as stream:
        content = stream.read(MAX_SIDECAR_BYTES + 1)
    text = _decoded(content)
    identifiers: set[str] = set()

    def noting_identifiers(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, value in pairs:
            if re.fullmatch(PATIENT_FIELD, key, re.IGNORECASE):
                identifiers.update(_texts(value))
        return dict(pairs)

    if len(content) > MAX_SIDECAR_BYTES:
        return Sidecar(_salvage(text), {}, f"is over the limit of {MAX_SIDECAR_BYTES} bytes; shorten it")
    try:
        parsed = json.loads(text, object_pairs_hook=noting_identifiers, strict=False)  # allows tabs in a text
    except (ValueError, RecursionError) as error:
        return Sidecar(_salvage(text), {}, f"is not valid JSON ({error}); mend or remove it")
    if not isinstance(parsed, dict):
        return Sidecar(frozenset(identifiers), {}, "does not hold a JSON object; mend or remove it")
    return Sidecar(frozenset(identifiers), parsed)


def _decoded(content: bytes) -> str:
    """Decode a sidecar's text. JSON is UTF-8, but PowerShell saves UTF-16, and dcm2niix has copied Latin-1 names."""
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        is_cut_off = error.end == len(content)
        return content.decode("cp1252" if "utf-8" in encoding and not is_cut_off else encoding, "ignore")


def _texts(value: Any) -> Iterator[str]:
    """Yield every text and number within a value, such as a list of IDs or DICOM's {"Alphabetic": name}."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def _salvage(text: str) -> frozenset[str]:
    """Find the values of the patient's fields in a text that cannot be parsed as JSON."""
    values = ("".join(groups) for groups in _FIELD_IN_BROKEN_TEXT.findall(text))
    unescaped = (re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), value) for value in values)
    return frozenset(unescaped) - {"null"}
