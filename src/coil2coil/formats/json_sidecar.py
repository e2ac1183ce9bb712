"""A JSON sidecar, decoded and parsed once for both its fields and what it says of the patient."""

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
    """A file that is not sound still gives its identifiers, since the message about it must not name the patient."""

    identifiers: frozenset[str]
    parsed: dict[str, Any]
    fault: str | None = None  # follows the file's name in a message

    def fields(self, called: str = "a JSON sidecar of this image") -> dict[str, Any]:
        """Its content. An error says what the file is `called`, because its real name can identify a patient."""
        if self.fault:
            raise InputError(f"{called} {self.fault}")
        return self.parsed


def read_sidecar(path: Path) -> Sidecar:
    with path.open("rb") as stream:
        content = stream.read(MAX_SIDECAR_BYTES + 1)
    text, identifiers = _decoded(content), set[str]()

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
    """JSON is UTF-8, but PowerShell saves UTF-16, and dcm2niix has copied Latin-1 names from DICOM as they were."""
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        is_cut_off = error.end == len(content)
        return content.decode("cp1252" if "utf-8" in encoding and not is_cut_off else encoding, "ignore")


def _texts(value: Any) -> Iterator[str]:
    """Every text and number within a value, such as a list of IDs or DICOM's {"Alphabetic": name}."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def _salvage(text: str) -> frozenset[str]:
    """The patient's fields in a text that cannot be parsed."""
    values = ("".join(groups) for groups in _FIELD_IN_BROKEN_TEXT.findall(text))
    unescaped = (re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), value) for value in values)
    return frozenset(unescaped) - {"null"}
