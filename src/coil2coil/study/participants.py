"""Selecting the participants of a BIDS data set, and keeping all the others' data out of a copy."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from coil2coil.errors import InputError
from coil2coil.formats import bids
from coil2coil.study.options import Options
from coil2coil.study.outcome import Entry

PARTICIPANT = re.compile(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9+]+")
SHARED_FILES = re.compile(
    r"(README|CHANGES|LICENSE|CITATION)[^/]*|\.bidsignore|[^/]*\.(json|bval|bvec|tsv|tsv\.gz)"
    r"|phenotype/[^/]*\.(json|tsv)|stimuli/.*|derivatives/[^/]*/dataset_description\.json"
)
"""What the standard lets a data set hold for all its participants. Any other file may be about any one of them."""
PARTICIPANT_COLUMN = re.compile(r"(?i)(^|\t)\W*(participant|subject|subj|sub)[ _-]?(id)?\W*(\t|$)")
"""A heading that marks a table as having a row for each participant."""


def wanted_folders(options: Options) -> set[str]:
    """Return the folder names of the participants that the user asked for. The set is empty if all are wanted."""
    return {f"sub-{label.removeprefix('sub-')}" for label in options.participants}


def select(entries: Sequence[Entry], root: Path, options: Options) -> list[Entry]:
    """Return the entries that the run examines. Outside a complete copy, sidecars are found through their images."""
    wanted = wanted_folders(options)
    if missing := sorted(name for name in wanted if not (root / name).is_dir()):
        raise InputError(f"the data set has no {', '.join(missing)}; check `participant_label`")
    return [
        entry
        for entry in entries
        if entry.name != bids.DESCRIPTION
        and (options.complete or entry.source.suffix.lower() not in bids.SIDECARS)
        and (not wanted or _is_only_about(entry, wanted))
    ]


def is_table_of_participants(entry: Entry) -> bool:
    """Return whether a file is a top-level or phenotype table with rows about participants, which must be filtered."""
    name = PurePosixPath(entry.name)
    if name.suffix != ".tsv" or name.parent.name not in ("", "phenotype"):
        return False
    text = _text(entry.source)
    names_participants = PARTICIPANT_COLUMN.search(text.partition("\n")[0]) or PARTICIPANT.search(text)
    return bool(name.parent.name or name.stem == "participants" or names_participants)


def rows_of(table: Path, participants: Collection[str]) -> bytes:
    """Return a table's heading and the rows of these participants. A row's first cell may lack the `sub-`."""
    names = {name.encode() for name in participants}
    lines = table.read_bytes().splitlines(keepends=True)
    kept = lines[:1]
    for line in lines[1:]:
        cells = [cell.strip().strip(b'"') for cell in line.split(b"\t")]
        if names.intersection([b"sub-" + cells[0], *cells]):
            kept.append(line)
    return b"".join(kept)


def _is_only_about(entry: Entry, wanted: set[str]) -> bool:
    """Return whether a file is sure to tell nothing of any participant but the `wanted` ones."""
    top, _, rest = entry.name.partition("/")
    if top.startswith("sub-") and rest:
        return top in wanted
    if named := set(PARTICIPANT.findall(entry.name)):
        return named <= wanted
    if not SHARED_FILES.fullmatch(entry.name):
        return False
    is_json = entry.source.suffix == ".json" and entry.source.is_file()
    return not is_json or set(PARTICIPANT.findall(_text(entry.source))) <= wanted


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace")
